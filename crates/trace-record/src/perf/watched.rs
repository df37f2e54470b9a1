//! Finds the address of a variable that a watchpoint names: in the command, in a running process
//! or in the kernel.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use debug_info::ElfFile;
use kernel_tables::kallsyms;
use trace_perf::{EventSpec, Scope, WatchedVariable};
use uprobe_builder::Storage;

use super::loading::Loading;
use super::{Events, Target};
use crate::probing::libraries;
use crate::probing::locate::{Locator, Use};
use crate::workload::{Workload, find_executable};
use crate::{Context, Control, Error, Result};

/// Most processors have this many debug registers for data.
const MOST_PIECES: usize = 4;

pub(super) struct Finder<'a> {
    target: &'a Target,
    scope: &'a Scope,
    vmlinux: Option<&'a Path>,
    control: &'a Control,
    locator: Locator,
    loading: Option<Loading>,
}

impl<'a> Finder<'a> {
    pub(super) fn new(
        target: &'a Target,
        scope: &'a Scope,
        events: &'a Events,
        control: &'a Control,
    ) -> Self {
        let locator = Locator::new(None, Use::Live, &control.notifier);
        Self { target, scope, vmlinux: events.vmlinux.as_deref(), control, locator, loading: None }
    }

    /// The command, if it had to be loaded.
    pub(super) fn into_loading(self) -> Option<Loading> {
        self.loading
    }

    /// The events, with an address for each variable.
    pub(super) fn place(
        &mut self,
        specs: &[EventSpec],
        workload: &mut Workload,
    ) -> Result<Vec<EventSpec>> {
        let mut placed = Vec::new();
        for spec in specs {
            let Some(WatchedVariable { expression, length }) = spec.variable() else {
                placed.push(spec.clone());
                continue;
            };
            let in_program = self.in_program(expression, workload)?;
            let (address, size) = in_program.map_or_else(|| self.in_kernel(expression), Ok)?;
            let size = length.or(size).ok_or_else(|| {
                refusal(
                    expression,
                    format!("its size is not known\n  give one, as in mem:{expression}/4:w"),
                )
            })?;
            let pieces = spec.placed(address, size, in_program.is_some()).take(MOST_PIECES + 1);
            let pieces = Vec::from_iter(pieces);
            if pieces.len() > MOST_PIECES {
                return Err(refusal(
                    expression,
                    format!(
                        "it takes {size} bytes, and a processor watches about {MOST_PIECES} words\n  name a member or an element, or give a length, as in mem:{expression}/8:w"
                    ),
                ));
            }
            placed.extend(pieces);
        }
        Ok(placed)
    }

    /// The program, and then its libraries: an exported variable is bound to its first definition.
    fn files(&self) -> Result<Vec<PathBuf>> {
        Ok(match self.scope {
            Scope::Command(_) => {
                let program = find_executable(&self.target.command[0])?;
                [vec![program.clone()], libraries::of_program(&program)].concat()
            }
            Scope::Processes(ids) | Scope::Threads(ids) => {
                let pid = ids[0].cast_signed();
                libraries::program_of_process(pid)
                    .into_iter()
                    .chain(libraries::of_process(pid))
                    .collect()
            }
            _ => Vec::new(),
        })
    }

    fn in_program(
        &mut self,
        expression: &str,
        workload: &mut Workload,
    ) -> Result<Option<(u64, Option<u64>)>> {
        for file in self.files()? {
            // The command may be a script.
            let Ok(program) = self.locator.program(&file) else { continue };
            let (Some(storage), Some(binary)) = (program.storage_of(expression)?, program.binary())
            else {
                continue;
            };
            let address = match self.scope {
                Scope::Processes(ids) | Scope::Threads(ids) => {
                    let mut addresses =
                        ids.iter().map(|&id| in_process(id, binary.elf(), &storage));
                    let first = addresses.next().flatten();
                    if addresses.any(|other| other != first) {
                        return Err(refusal(
                            expression,
                            "the processes have it at different addresses\n  watch one at a time",
                        ));
                    }
                    first.ok_or_else(|| refusal(expression, "it cannot be reached in the process\n  check that no pointer on the way is null, and run as root"))?
                }
                Scope::Command(pid) if storage.offsets.is_empty() => {
                    self.load(*pid, binary.elf(), workload)?.wrapping_add(storage.address)
                }
                _ => return Err(behind_pointer(expression)),
            };
            return Ok(Some((address, storage.size)));
        }
        Ok(None)
    }

    /// Runs the command until it has mapped `elf`, and gives how far that lies from its own addresses.
    fn load(&mut self, pid: u32, elf: &ElfFile, workload: &mut Workload) -> Result<u64> {
        let loading = match self.loading.take() {
            Some(loading) => loading,
            None => Loading::start(workload, pid, &self.control.stop)?,
        };
        let loading = self.loading.insert(loading);
        loop {
            match load_bias(pid, elf) {
                Some(bias) => return Ok(bias),
                None => loading.step()?,
            }
        }
    }

    fn in_kernel(&self, expression: &str) -> Result<(u64, Option<u64>)> {
        let list = tracefs::kallsyms().ok().filter(|list| !list.hidden).map(|list| list.text);
        let list = list.unwrap_or_default();
        let running = |name: &str| kallsyms::address_in(&list, name);
        let kernel = (!list.is_empty()).then(|| self.locator.kernel(self.vmlinux)).transpose()?;
        let mut found = None;
        if let Some(kernel) = &kernel
            && let (Some(binary), Some(storage)) = (kernel.binary(), kernel.storage_of(expression)?)
        {
            if !storage.offsets.is_empty() {
                return Err(behind_pointer(expression));
            }
            let slide = ["_text", "_stext"].into_iter().find_map(|name| {
                Some(running(name)?.wrapping_sub(binary.symbols().named(name).next()?.address))
            });
            let slide = slide
                .context("cannot tell where the kernel is loaded\n  give the variable's address")?;
            let per_cpu = binary.elf().section(".data..percpu");
            if per_cpu.is_some_and(|section| section.contains(storage.address)) {
                return Err(per_cpu_refusal(expression));
            }
            found = Some((storage.address.wrapping_add(slide), storage.size));
        }
        let found =
            found.map_or_else(|| in_symbol_list(&list, expression), |found| Ok(Some(found)))?;
        found.ok_or_else(|| refusal(expression, match self.scope {
            Scope::System | Scope::Cpus(_) => "the kernel has no such symbol, or hides its addresses\n  a member needs --vmlinux; a program's variable needs its command or -p, without -a",
            _ => "the program, its libraries and the kernel have no such variable\n  it must be global or static, not thread-local, in a file that is not stripped",
        }))
    }
}

fn refusal(expression: &str, reason: impl std::fmt::Display) -> Error {
    Error::Refused(format!("cannot watch {expression}: {reason}"))
}

fn behind_pointer(expression: &str) -> Error {
    refusal(
        expression,
        "it lies behind a pointer, which is followed only in a running process\n  use -p, or give its address",
    )
}

fn per_cpu_refusal(expression: &str) -> Error {
    refusal(expression, "each CPU has its own copy\n  give the address of one")
}

/// The list has no sizes: a word is watched, or less if the next symbol is nearer.
fn in_symbol_list(list: &[u8], name: &str) -> Result<Option<(u64, Option<u64>)>> {
    let text = String::from_utf8_lossy(list);
    let mut named =
        kallsyms::lines(&text).filter(|line| line.name == name).map(|line| line.address);
    let Some(address) = named.next() else { return Ok(None) };
    if named.any(|other| other != address) {
        return Err(refusal(
            name,
            "the kernel has several symbols of that name\n  give the address of one, from /proc/kallsyms",
        ));
    }
    let [start, end] =
        ["__per_cpu_start", "__per_cpu_end"].map(|name| kallsyms::address_in(list, name));
    if start.zip(end).is_some_and(|(start, end)| (start..end).contains(&address)) {
        return Err(per_cpu_refusal(name));
    }
    let distances = kallsyms::lines(&text).filter_map(|line| line.address.checked_sub(address));
    let size = distances.filter(|&distance| distance > 0).fold(size_of::<usize>() as u64, u64::min);
    Ok(Some((address, Some(size))))
}

/// The address in a running process, by way of its pointers as they are now.
fn in_process(pid: u32, elf: &ElfFile, storage: &Storage) -> Option<u64> {
    let start = load_bias(pid, elf)?.wrapping_add(storage.address);
    storage.offsets.iter().try_fold(start, |address, offset| {
        let (memory, mut word) = (File::open(format!("/proc/{pid}/mem")).ok()?, [0; 8]);
        memory.read_exact_at(&mut word[..if elf.is_64() { 8 } else { 4 }], address).ok()?;
        let pointer = Some(u64::from_le_bytes(word)).filter(|&pointer| pointer != 0)?;
        Some(pointer.wrapping_add_signed(*offset))
    })
}

/// How far the process has `elf` from the file's own addresses; `None` if it is not mapped.
fn load_bias(pid: u32, elf: &ElfFile) -> Option<u64> {
    use std::os::unix::fs::MetadataExt;
    let inode = elf.path().metadata().ok()?.ino().to_string();
    let maps = std::fs::read(format!("/proc/{pid}/maps")).ok()?;
    let first = elf.segments().first()?;
    // Overlay file systems list another inode than `stat` gives.
    let is_same = |number: &str, path: &str| {
        number == inode || (!path.is_empty() && elf.path().ends_with(path.trim_start_matches('/')))
    };
    String::from_utf8_lossy(&maps).lines().find_map(|line| {
        let [range, _, offset, _, number, path] = Vec::from_iter(line.splitn(6, ' '))[..] else {
            return None;
        };
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let (start, offset) = (hex(range.split_once('-')?.0)?, hex(offset)?);
        let distance =
            first.file_offset.checked_sub(offset).filter(|_| is_same(number, path.trim_start()))?;
        Some((start + distance).wrapping_sub(first.address))
    })
}
