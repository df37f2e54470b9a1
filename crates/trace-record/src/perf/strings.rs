//! Probes that copy the strings which system calls take from their callers.

use crate::probing::{ProbeTarget, TemporaryProbes};
use crate::{Notifier, Probes, Result};

/// Each event has the string's address in the caller, and its text.
///
/// The first sees every such string, unless its page has yet to be faulted in. The second sees
/// each path once it has been copied, in kernels whose `struct filename` begins with the text's
/// address and the caller's. In any other, its addresses match no argument.
pub fn define_string_probes() -> Result<TemporaryProbes> {
    let word = size_of::<usize>();
    let copy = "tcmd:string=strncpy_from_user address=$arg2 text=+0($arg2):ustring".to_owned();
    let path = format!(
        "tcmd:path=getname_flags%return address=+{word}($retval) text=+0(+0($retval)):string"
    );
    let define = |specs: Vec<String>| {
        let probes =
            Probes { specs: vec![(ProbeTarget::Kernel { vmlinux: None }, specs)], symfs: None };
        TemporaryProbes::of(&probes, &Notifier::new(drop))
    };
    define(vec![copy.clone(), path]).or_else(|_| define(vec![copy]))
}
