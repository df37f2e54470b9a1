//! A sample, with its addresses turned into names.

use std::rc::Rc;

use crate::metadata::Event;

/// The name of the frame that stands for the missing callers of a stack that was cut short.
pub const TRUNCATED: &str = "[truncated]";
/// The name of an object or function that cannot be found.
pub const UNKNOWN: &str = "[unknown]";

/// One sample.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Sample<'a> {
    /// What was sampled.
    pub event: &'a Event,
    /// The event's place in [`Metadata::events`](crate::Metadata::events).
    pub event_index: usize,
    /// When, by the kernel's clock.
    pub time_ns: Option<u64>,
    /// The process, or -1.
    pub pid: i32,
    /// The thread, or -1.
    pub tid: i32,
    /// The thread's name at that time.
    pub comm: &'a str,
    /// The CPU, if it was recorded.
    pub cpu: Option<u32>,
    /// How many events the sample stands for.
    pub period: u64,
    /// The address of the data that was touched, if it was recorded.
    pub data_address: Option<u64>,
    /// Whether the task ran 32-bit code, if its registers were recorded.
    pub is_32_bit: Option<bool>,
    /// A tracepoint's payload, from `common_type` on.
    pub raw: &'a [u8],
    /// For a tracepoint, how far the recorded kernel lay behind the given kallsyms.
    #[doc(hidden)]
    pub kallsyms_slide: u64,
    /// Where the sample hit.
    pub frame: &'a Frame,
    /// The call stack, innermost first; just `frame` if there is none.
    pub stack: &'a [Frame],
    /// Whether callers are missing. The stack then ends in a frame named [`TRUNCATED`].
    pub cut_short: bool,
    /// The losses since the sample before.
    #[doc(hidden)]
    pub losses: &'a [Loss],
}

/// A place at which samples are missing.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct Loss {
    pub cpu: Option<u32>,
    /// `None` for a CPU that was not sampled from here on.
    pub count: Option<u64>,
}

/// One level of a call stack.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Frame {
    /// The address in the task or the kernel.
    pub address: u64,
    /// Whether `address` follows a call. The site is then one byte earlier, inside the call.
    pub is_return_address: bool,
    /// The code there.
    pub site: Rc<Site>,
}

/// A place in a program, a library or the kernel, wherever it was loaded.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Site {
    /// A number that no other site of the profile has.
    pub id: u32,
    /// The file's path on the recorded machine, or a name in brackets.
    pub object: Rc<str>,
    /// Whether this is code of the kernel or a module.
    pub kernel: bool,
    /// The offset in the file; the address, for the kernel and for memory without a file.
    pub offset: u64,
    /// The function, demangled.
    pub symbol: Option<Rc<str>>,
    /// Whether the function has no name, and `symbol` was made of its file and address.
    #[doc(hidden)]
    pub is_unnamed: bool,
    /// The distance from the function's start.
    pub symbol_offset: u64,
    /// The function's size, where no symbol gives it.
    pub(crate) function_size: Option<u64>,
    /// The functions that were inlined here, innermost first.
    pub inlined: Vec<Rc<str>>,
    /// The source file of the innermost function.
    pub file: Option<Rc<str>>,
    /// The line in that file.
    pub line: Option<u32>,
    /// The object's number and the address in its ELF file, if that was found.
    pub(crate) code: Option<(usize, u64)>,
}

impl Site {
    /// The object without its folder.
    pub fn object_name(&self) -> &str {
        self.object.rsplit('/').next().unwrap_or_default()
    }
}
