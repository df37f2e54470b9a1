//! The symbol lists that just-in-time compilers leave in `/tmp/perf-PID.map`.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::tasks::{AddressSpace, Mapping};

const PREFIX: &str = "/tmp/perf-";
/// In a stored map, this line follows what had been written when the recording began.
pub(crate) const START_MARK: &str = "start";

pub(crate) fn is_anonymous(path: &str) -> bool {
    // .NET maps its code twice, to write it and to run it.
    ["//anon", "/dev/zero", "/anon_hugepage", "[heap]", "[stack", "[anon:", "/memfd:doublemapper"]
        .iter()
        .any(|name| path.starts_with(name))
}

pub(crate) fn map_path(pid: impl std::fmt::Display) -> String {
    format!("{PREFIX}{pid}.map")
}

pub(crate) fn is_map(path: &str) -> bool {
    path.starts_with(PREFIX) && path.ends_with(".map")
}

/// `START SIZE NAME`.
pub(crate) fn parse_line(line: &str) -> Option<(u64, u64, &str)> {
    let mut words = line.splitn(3, ' ');
    let mut hex = || u64::from_str_radix(words.next()?.trim_start_matches("0x"), 16).ok();
    Some((hex()?, hex()?, words.next()?))
}

#[derive(Clone)]
pub(crate) struct Function {
    pub name: Rc<str>,
    pub size: u64,
    /// Whether several functions had this place in turn.
    is_shared: bool,
}

/// The functions of one process's map.
#[derive(Default)]
pub(crate) struct PerfMap(AddressSpace<Function>);

impl PerfMap {
    /// A map has no times. So a place that was used again during the recording gets both names.
    pub(super) fn parse(text: &str) -> Self {
        let mut map = Self::default();
        let mut has_started = !text.lines().any(|line| line == START_MARK);
        for line in text.lines() {
            has_started |= line == START_MARK;
            let Some((start, size, name)) = parse_line(line) else { continue };
            let object = Function { name: name.into(), size, is_shared: false };
            let new = Mapping { start, end: start.saturating_add(size), file_offset: 0, object };
            let older = map.0.within(new.start, new.end).filter(|_| has_started);
            let shared: Vec<_> = older.filter_map(|old| share(old, &new)).collect();
            [new].into_iter().chain(shared).for_each(|function| map.0.insert(function));
        }
        map
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.last_address() == 0
    }

    /// The function, and the distance from its start.
    pub(crate) fn find(&self, address: u64) -> Option<(&Function, u64)> {
        self.0.find(address).map(|found| (&found.object, found.offset_of(address)))
    }
}

/// The addresses that both have, unless they are one function.
fn share(old: &Mapping<Function>, new: &Mapping<Function>) -> Option<Mapping<Function>> {
    let older = if old.object.is_shared { "older code" } else { &old.object.name };
    let (start, end) = (old.start.max(new.start), old.end.min(new.end));
    (old.object.name != new.object.name).then(|| {
        let name = format!("{} or {older}", new.object.name).into();
        let object = Function { name, size: new.object.size, is_shared: true };
        Mapping { start, end, file_offset: new.offset_of(start), object }
    })
}

/// Named address ranges.
#[derive(Default)]
pub(super) struct GeneratedCode(BTreeMap<u64, (u64, Rc<str>)>);

impl GeneratedCode {
    pub(super) fn insert(&mut self, start: u64, size: u64, name: Rc<str>) {
        self.0.insert(start, (size, name));
    }

    /// The name, and the distance from its start.
    pub(super) fn find(&self, address: u64) -> Option<(Rc<str>, u64)> {
        let (start, (size, name)) = self.0.range(..=address).next_back()?;
        (address - start < *size).then(|| (name.clone(), address - start))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_that_was_reused_while_recording_has_both_names() {
        let map = PerfMap::parse("1000 100 a\n1000 80 b\nstart\n1040 10 c\n1048 4 d\n");
        let names = [0x1000, 0x1040, 0x1048, 0x1050, 0x1080, 0x1100]
            .map(|address| map.find(address).map_or("", |(function, _)| &function.name));
        assert_eq!(names, ["b", "c or b", "d or older code", "b", "a", ""]);
    }
}
