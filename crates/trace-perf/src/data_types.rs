//! Which type, and which member of it, each sample touched.

#![allow(missing_docs, reason = "only for tcmd's own crates")]

mod tally;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use data_access::Program;
pub use data_access::{Access, DataType, Finding, Member, Reason, Shape, Target};
use linux_perf_event_reader::constants::PERF_TYPE_SOFTWARE;
use rustc_hash::{FxHashMap, FxHashSet};
pub use tally::{Statistics, Tally, TypeCounts};

use crate::{Event, Profile, Site};

/// In bytes, on the processors whose code is understood.
pub const CACHE_LINE: u64 = 64;

#[derive(Debug, thiserror::Error)]
#[error(
    "this build of tcmd cannot find data types\n  copy the recording to a PC, and read it there with --symfs"
)]
pub struct NotBuilt;

/// Stands for an instruction, and for the global variable's byte that a sample says it touched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TouchId(pub u32);

/// How a sample's address relates to the access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Moment {
    At,
    /// The instruction that made the access ends at the address.
    After,
    /// The instruction itself was what had to be fetched.
    Fetch,
}

/// An object's number, and an address in its ELF file.
pub(crate) type FileAddress = (usize, u64);

#[derive(Debug)]
pub struct Touch {
    pub site: Rc<Site>,
    pub finding: Finding,
    /// The file that defines the type.
    pub object: Rc<str>,
    /// Whether the sample's data address named the type, and not its instruction.
    pub is_by_address: bool,
    moment: Moment,
    data: Option<(FileAddress, Rc<str>)>,
}

/// The distinct touches of one profile.
#[derive(Debug, Default)]
pub struct DataTypes {
    touches: Vec<Touch>,
    ids: FxHashMap<(u32, Moment, Option<FileAddress>), TouchId>,
    resolved: usize,
    /// The objects that samples have hit, which are known to be ELF files.
    pub(crate) objects: FxHashSet<usize>,
    /// The events, by index, that have samples which may lie beside their cause.
    pub(crate) inexact_events: BTreeSet<usize>,
}

impl DataTypes {
    pub(crate) fn note(
        &mut self,
        site: &Rc<Site>,
        moment: Moment,
        data: Option<(FileAddress, Rc<str>)>,
    ) -> TouchId {
        let key = (site.id, moment, data.as_ref().map(|(address, _)| *address));
        *self.ids.entry(key).or_insert_with(|| {
            let reason =
                if moment == Moment::Fetch { Reason::InstructionFetch } else { Reason::NoFile };
            self.touches.push(Touch {
                site: site.clone(),
                finding: Finding::unknown(site.offset, reason),
                object: site.object.clone(),
                is_by_address: false,
                moment,
                data,
            });
            TouchId(self.touches.len() as u32 - 1)
        })
    }

    /// Finds the types of the touches that are new. Each file's DWARF is opened once for all of them.
    pub fn resolve(&mut self, profile: &Profile) -> Result<(), NotBuilt> {
        if !cfg!(feature = "data-types") {
            return Err(NotBuilt);
        }
        let first = std::mem::replace(&mut self.resolved, self.touches.len());
        let new = &mut self.touches[first..];
        // By object: the addresses of its instructions, and of its data, each with its touch.
        let mut work = BTreeMap::<usize, [Vec<(u64, usize)>; 2]>::new();
        for (index, touch) in new.iter().enumerate().filter(|(_, it)| it.moment != Moment::Fetch) {
            let places = [touch.site.code, touch.data.as_ref().map(|(address, _)| *address)];
            for (kind, place) in places.into_iter().enumerate() {
                if let Some((object, address)) = place {
                    work.entry(object).or_default()[kind].push((address, index));
                }
            }
        }
        let mut variables = Vec::new();
        for (object, [mut code, data]) in work {
            let Some(binary) = profile.binary(object) else { continue };
            code.sort_unstable();
            let examined = data_access::examine(binary, |program| {
                for &(address, index) in &code {
                    new[index].finding = new[index].instruction(program, address);
                }
                let found =
                    data.iter().map(|&(address, index)| (index, program.variable_at(address)));
                found.collect::<Vec<_>>()
            });
            match examined {
                Ok(found) => variables.extend(found),
                Err(reason) => code.iter().for_each(|&(address, index)| {
                    new[index].finding = Finding::unknown(address, reason);
                }),
            }
        }
        for (index, variable) in variables {
            variable.into_iter().for_each(|access| new[index].take_variable(access));
        }
        Ok(())
    }

    pub fn touch(&self, id: TouchId) -> &Touch {
        &self.touches[id.0 as usize]
    }

    /// As perf's sort key `type` shows it.
    pub fn type_name(&self, id: TouchId) -> String {
        match &self.touch(id).finding.target {
            Target::Data(access) => &access.data_type.name,
            Target::StackOperation => "(stack operation)",
            Target::StackCanary => "(stack canary)",
            Target::Unknown(_) => "(unknown)",
        }
        .to_owned()
    }

    /// As perf's sort key `typeoff` shows it.
    pub fn type_offset(&self, id: TouchId) -> String {
        let access = self.touch(id).access();
        let member = access.map(|it| it.data_type.member_name(it.offset)).unwrap_or_default();
        let member = if member.is_empty() { "no field" } else { &member };
        match access.map_or(0, |access| access.offset) {
            0 => format!("{} +0 ({member})", self.type_name(id)),
            offset => format!("{} +{offset:#x} ({member})", self.type_name(id)),
        }
    }

    /// As perf's sort key `typecln` shows it.
    pub fn type_cache_line(&self, id: TouchId) -> String {
        let offset = self.touch(id).access().map_or(0, |access| access.offset);
        format!("{}: cache-line {}", self.type_name(id), offset / CACHE_LINE)
    }

    /// The indices of the events whose samples may lie beside the instruction that caused them.
    pub fn inexact_events(&self) -> impl Iterator<Item = usize> {
        self.inexact_events.iter().copied()
    }

    /// The objects in which all or most of the instructions have no type for `reason`.
    pub fn objects_with(&self, reason: Reason) -> Vec<&str> {
        /// Every program has some start-up code without debug information.
        const START_UP: usize = 8;
        let mut counts = BTreeMap::<&str, [usize; 2]>::new();
        for touch in
            self.touches.iter().filter(|it| it.moment != Moment::Fetch && !it.is_by_address)
        {
            let has_it = matches!(touch.finding.target, Target::Unknown(own) if own == reason);
            counts.entry(touch.site.object_name()).or_default()[usize::from(has_it)] += 1;
        }
        counts.retain(|_, &mut [others, with]| others == 0 || with > others + START_UP);
        counts.into_keys().collect()
    }
}

impl Touch {
    pub fn access(&self) -> Option<&Access> {
        match &self.finding.target {
            Target::Data(access) => Some(access),
            _ => None,
        }
    }

    fn instruction(&self, program: &Program<'_>, address: u64) -> Finding {
        match self.moment {
            Moment::After => program.instruction_before(address),
            _ => program.instruction_at(address),
        }
    }

    /// The address is exact, but a static pool of bytes says less than what the code keeps in it.
    fn take_variable(&mut self, variable: Access) {
        if let Some((_, object)) = &self.data
            && self.access().is_none_or(|own| own.weight() <= variable.weight())
        {
            (self.object, self.is_by_address) = (object.clone(), true);
            self.finding.target = Target::Data(variable);
        }
    }
}

/// Whether each sample of `event` names the access that caused it.
pub(crate) fn is_exact(event: &Event) -> bool {
    /// All page faults, minor ones, major ones, and alignment faults.
    const FAULTS: [u64; 4] = [2, 5, 6, 7];
    match event.attr.kind {
        PERF_TYPE_SOFTWARE => FAULTS.contains(&event.attr.config),
        _ => event.is_watchpoint() || event.is_precise(),
    }
}
