//! Probes that copy the paths which system calls take from their callers.

use kernel_tables::kallsyms;

use crate::probing::{ProbeTarget, TemporaryProbes};
use crate::{Notifier, Probes, Result};

/// Each event has the path's address in the caller, and its text.
///
/// The first sees every path, unless its page has yet to be faulted in. The second sees it once it
/// has been copied, in kernels whose `struct filename` begins with the text's address and the
/// caller's. In any other, its addresses match no argument.
pub fn define_string_probes() -> Result<TemporaryProbes> {
    let list = tracefs::kallsyms()?.text;
    let (list, word) = (String::from_utf8_lossy(&list), size_of::<usize>());
    let function = copier(&list);
    let given = format!("tcmd:given={function} address=$arg1 text=+0($arg1):ustring");
    let copied = format!(
        "tcmd:copied={function}%return address=+{word}($retval) text=+0(+0($retval)):string"
    );
    let define = |specs: Vec<String>| {
        let probes =
            Probes { specs: vec![(ProbeTarget::Kernel { vmlinux: None }, specs)], symfs: None };
        TemporaryProbes::of(&probes, &Notifier::new(drop))
    };
    define(vec![given.clone(), copied]).or_else(|_| define(vec![given]))
}

/// The function through which every path goes. gcc often splits its body off, and its callers in the
/// same file then call only that part.
fn copier(list: &str) -> &str {
    const WHOLE: &str = "getname_flags";
    let is_part = |name: &&str| {
        let number = name.strip_prefix(WHOLE).and_then(|rest| rest.strip_prefix(".part."));
        number.is_some_and(|number| number.parse::<u32>().is_ok())
    };
    kallsyms::lines(list).map(|line| line.name).find(is_part).unwrap_or(WHOLE)
}
