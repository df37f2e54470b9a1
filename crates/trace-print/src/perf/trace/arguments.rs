//! Names and prints the arguments of system calls, by the kernel's own description of each.

use rustc_hash::FxHashMap;
use trace_format::format::{Abi, EventFormat, Field};

const OPEN_FLAGS: &[(i32, &str)] = &[
    (libc::O_WRONLY, "WRONLY"),
    (libc::O_RDWR, "RDWR"),
    (libc::O_CREAT, "CREAT"),
    (libc::O_EXCL, "EXCL"),
    (libc::O_NOCTTY, "NOCTTY"),
    (libc::O_TRUNC, "TRUNC"),
    (libc::O_APPEND, "APPEND"),
    (libc::O_NONBLOCK, "NONBLOCK"),
    (libc::O_DIRECTORY, "DIRECTORY"),
    (libc::O_NOFOLLOW, "NOFOLLOW"),
    (libc::O_CLOEXEC, "CLOEXEC"),
];
const PROTECTIONS: &[(i32, &str)] =
    &[(libc::PROT_READ, "READ"), (libc::PROT_WRITE, "WRITE"), (libc::PROT_EXEC, "EXEC")];
const MAP_FLAGS: &[(i32, &str)] = &[
    (libc::MAP_SHARED, "SHARED"),
    (libc::MAP_PRIVATE, "PRIVATE"),
    (libc::MAP_FIXED, "FIXED"),
    (libc::MAP_ANONYMOUS, "ANONYMOUS"),
    (libc::MAP_DENYWRITE, "DENYWRITE"),
    (libc::MAP_NORESERVE, "NORESERVE"),
    (libc::MAP_STACK, "STACK"),
];
/// The calls that the kernel implements under another name than users know.
const KERNEL_NAMES: &[(&str, &str)] = &[
    ("mmap2", "mmap_pgoff"),
    ("umount2", "umount"),
    ("_llseek", "llseek"),
    ("ugetrlimit", "getrlimit"),
];

/// Gives the `format` file of the event of that name in the system `syscalls`.
pub type ReadFormat = fn(&str) -> Option<String>;

/// Each call's arguments, read when the call is first seen.
pub struct Signatures(FxHashMap<&'static str, Option<Vec<Field>>>, ReadFormat);

impl Signatures {
    pub fn new(read_format: ReadFormat) -> Self {
        Self(FxHashMap::default(), read_format)
    }

    fn fields(&mut self, call: &'static str) -> Option<&Vec<Field>> {
        self.0.entry(call).or_insert_with(|| read(call, self.1)).as_ref()
    }

    pub fn takes_strings(&mut self, call: &'static str) -> bool {
        self.fields(call).is_some_and(|fields| fields.iter().any(may_be_string))
    }

    /// `strings` are those that the kernel copied during the call, with their addresses.
    pub fn describe(
        &mut self,
        call: Option<&'static str>,
        values: &[u64],
        strings: &[(u64, String)],
    ) -> String {
        let fields = call.and_then(|call| self.fields(call));
        let parts: Vec<_> = match (call, fields) {
            (Some(call), Some(fields)) => fields
                .iter()
                .zip(values)
                .map(|(field, &value)| {
                    match strings
                        .iter()
                        .find(|(address, _)| *address == value && may_be_string(field))
                    {
                        Some((_, text)) => format!("{}: {text:?}", field.name()),
                        None => format!("{}: {}", field.name(), argument(call, field, value)),
                    }
                })
                .collect(),
            _ => values.iter().map(|value| format!("{value:#x}")).collect(),
        };
        parts.join(", ")
    }
}

fn read(call: &str, read_format: ReadFormat) -> Option<Vec<Field>> {
    let call = KERNEL_NAMES.iter().find(|(known, _)| *known == call).map_or(call, |names| names.1);
    let names = [call.to_owned(), format!("new{call}"), format!("{call}64")];
    let text = names.iter().find_map(|name| read_format(&format!("sys_enter_{name}")))?;
    let format = EventFormat::parse("syscalls", text.as_bytes(), Abi::NATIVE).ok()?;
    // The first is the call's number. Newer kernels add copies of strings at the end.
    Some(format.fields().iter().skip(1).filter(|field| !field.is_dynamic()).cloned().collect())
}

fn may_be_string(field: &Field) -> bool {
    field.type_name().ends_with("char *") && !field.name().contains("buf")
}

fn argument(call: &str, field: &Field, value: u64) -> String {
    let (name, int) = (field.name(), value as i32);
    let is_int =
        ["int", "pid_t", "clockid_t"].contains(&field.type_name().trim_start_matches("const "));
    let is_address =
        field.type_name().contains('*') || ["addr", "start", "brk", "arg"].contains(&name);
    match (call, name) {
        _ if is_address && value == 0 => "NULL".to_owned(),
        _ if is_address => format!("{value:#x}"),
        _ if name.ends_with("dfd") && int == libc::AT_FDCWD => "CWD".to_owned(),
        ("open" | "openat", "flags") if int & libc::O_ACCMODE == 0 => {
            flags(int, OPEN_FLAGS, Some("RDONLY"))
        }
        ("open" | "openat", "flags") => flags(int, OPEN_FLAGS, None),
        ("mmap" | "mmap2", "flags") => flags(int, MAP_FLAGS, None),
        (_, "prot") => flags(int, PROTECTIONS, (int == 0).then_some("NONE")),
        (_, "sig") => nix::sys::signal::Signal::try_from(int)
            .map_or(int.to_string(), |signal| signal.to_string()),
        _ if field.type_name() == "umode_t" => format!("0{:o}", value as u16),
        _ if name.contains("flags") || name == "cmd" => format!("{value:#x}"),
        _ if is_int || name.ends_with("fd") => int.to_string(),
        _ => value.cast_signed().to_string(),
    }
}

fn flags(value: i32, names: &[(i32, &str)], first: Option<&str>) -> String {
    let set = names.iter().filter(|(bits, _)| value & bits == *bits);
    let unnamed = set.clone().fold(value, |rest, (bits, _)| rest & !bits);
    let mut words: Vec<_> =
        first.into_iter().chain(set.map(|(_, name)| *name)).map(str::to_owned).collect();
    if unnamed != 0 || words.is_empty() {
        words.push(format!("{unnamed:#x}"));
    }
    words.join("|")
}
