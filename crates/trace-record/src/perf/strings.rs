//! Probes that copy the paths which system calls take from their callers.

use crate::probing::{ProbeTarget, TemporaryProbes};
use crate::{Notifier, Probes, Result};

/// Each event has the path's address in the caller, and its text.
///
/// The first sees every path, unless its page has yet to be faulted in. The second sees it once it
/// has been copied, in kernels whose `struct filename` begins with the text's address and the
/// caller's. In any other, its addresses match no argument.
pub fn define_string_probes() -> Result<TemporaryProbes> {
    let word = size_of::<usize>();
    let given = "tcmd:given=getname_flags address=$arg1 text=+0($arg1):ustring".to_owned();
    let copied = format!(
        "tcmd:copied=getname_flags%return address=+{word}($retval) text=+0(+0($retval)):string"
    );
    let define = |specs: Vec<String>| {
        let probes =
            Probes { specs: vec![(ProbeTarget::Kernel { vmlinux: None }, specs)], symfs: None };
        TemporaryProbes::of(&probes, &Notifier::new(drop))
    };
    define(vec![given.clone(), copied]).or_else(|_| define(vec![given]))
}
