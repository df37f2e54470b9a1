//! Pairs of events that the user ties together for a profile, in the syntax of trace-cmd's `-H`.

#![allow(missing_docs, reason = "only for the tcmd binary")]

use std::str::FromStr;

use rustc_hash::FxHashMap;
use trace_format::format::{EventFormats, Field};
use trace_format::{Event, FileOption, Metadata};

use super::Holder;
use crate::endpoints::Endpoint;
use crate::scheduler::Scheduler;
use crate::spans::{Key, Spans};
use crate::{Name, Observation, What};

/// The option in which trace-cmd keeps a hook.
const HOOK_OPTION: u16 = 6;
/// Beginnings that never end must not fill memory with their stacks.
const MOST_STACKS: usize = 1 << 16;

/// `[SYSTEM:]START,FIELD[,PID_FIELD]/[SYSTEM:]END,FIELD[,FLAGS]`
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hook {
    pub text: String,
    /// The two events, each with the field that must match.
    pub ends: [(String, String); 2],
    /// The field of the first event that names the task, if that is not the running one.
    pid_field: Option<String>,
    is_pinned: bool,
    pub has_stacks: bool,
    is_global: bool,
}

impl Hook {
    /// The note that keeps a recording's hooks, a line each.
    pub const NOTE: &str = "profile hooks";

    /// Those that tcmd or trace-cmd stored with a recording.
    pub fn all_of(metadata: &Metadata) -> Vec<Self> {
        let theirs = metadata.options().iter().filter_map(|option| match option {
            FileOption::Other { id: HOOK_OPTION, data } => str::from_utf8(data).ok(),
            _ => None,
        });
        let ours =
            metadata.extras().notes.get(Self::NOTE).into_iter().flat_map(|note| note.lines());
        ours.chain(theirs).filter_map(|text| text.trim_end_matches('\0').parse().ok()).collect()
    }
}

impl FromStr for Hook {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const SYNTAX: &str =
            "expected START,FIELD[,PID_FIELD]/END,FIELD[,FLAGS], with flags of p, s and g";
        fn parts(half: &str) -> Result<((String, String), Option<&str>), &'static str> {
            match Vec::from_iter(half.split(','))[..] {
                ref all if all.contains(&"") => Err(SYNTAX),
                [event, field] => Ok(((event.into(), field.into()), None)),
                [event, field, last] => Ok(((event.into(), field.into()), Some(last))),
                _ => Err(SYNTAX),
            }
        }
        let (start, end) = text.split_once('/').ok_or(SYNTAX)?;
        let ((start, pid_field), (end, flags)) = (parts(start)?, parts(end)?);
        let flags = flags.unwrap_or_default().to_ascii_lowercase();
        if flags.contains(|flag| !"psg".contains(flag)) || text.contains('\n') {
            return Err(SYNTAX);
        }
        Ok(Self {
            text: text.to_owned(),
            ends: [start, end],
            pid_field: pid_field.map(str::to_owned),
            is_pinned: flags.contains('p'),
            has_stacks: flags.contains('s'),
            is_global: flags.contains('g'),
        })
    }
}

#[derive(Debug, thiserror::Error)]
#[error("-H {hook}: {problem}")]
pub struct BadHook {
    hook: String,
    problem: String,
}

/// One pair that has ended.
pub(super) struct Pair {
    pub holder: Holder,
    pub name: Name,
    pub value: u64,
    pub duration_ns: u64,
    pub stack: Vec<u64>,
}

/// Times one hook's pairs.
#[derive(Debug)]
pub(super) struct HookTimer {
    hook: Hook,
    name: Name,
    /// Each end's event and field.
    ends: [(u16, Field); 2],
    pid_field: Option<Field>,
    spans: Spans,
    /// By CPU, the beginning whose stack may come next.
    latest: FxHashMap<u32, u128>,
    stacks: FxHashMap<u128, Vec<u64>>,
}

impl HookTimer {
    pub fn new(hook: &Hook, formats: &EventFormats) -> Result<Self, BadHook> {
        let find = |event: &str, field: &str| {
            let bad = |problem| BadHook { hook: hook.text.clone(), problem };
            let end = Endpoint::of([event]);
            let format = end.formats(formats).next();
            let format = format.ok_or_else(|| {
                bad(format!("the trace has no event {event}\n  record with this -H"))
            })?;
            let mut fields = format.fields().iter().chain(format.common_fields());
            let found = fields.find(|it| {
                it.name() == field && it.size() == it.element_size() && !it.is_dynamic()
            });
            let found = found.ok_or_else(|| {
                let known = Vec::from_iter(format.fields().iter().map(Field::name)).join(", ");
                bad(format!("{event} has no number called {field}\n  its fields are: {known}"))
            })?;
            Ok((format.id(), found.clone()))
        };
        let [(start, start_field), (end, end_field)] = &hook.ends;
        let mut spans = Spans::new(0);
        spans.keep_each();
        Ok(Self {
            hook: hook.clone(),
            name: start.rsplit(':').next().unwrap_or(start).into(),
            ends: [find(start, start_field)?, find(end, end_field)?],
            pid_field: hook
                .pid_field
                .iter()
                .map(|field| Ok(find(start, field)?.1))
                .next()
                .transpose()?,
            spans,
            latest: FxHashMap::default(),
            stacks: FxHashMap::default(),
        })
    }

    /// Give `scheduler` the observation first.
    pub fn observe(
        &mut self,
        seen: &Observation<'_>,
        event: Event<'_>,
        scheduler: &mut Scheduler,
    ) -> Option<Pair> {
        if let (Some(key), What::Stack(frames)) = (self.latest.remove(&seen.cpu), seen.what) {
            if self.stacks.len() == MOST_STACKS {
                self.stacks.clear();
            }
            self.stacks.insert(key, frames.addresses().collect());
        }
        let [begins, ends] = self.ends.each_ref().map(|(id, field)| {
            Some(field).filter(|_| event.id() == *id)?.i64(event.data()).map(i64::cast_unsigned)
        });
        let pair = ends.and_then(|value| {
            let (holder, key) = self.place(seen, seen.pid, value);
            self.spans.end(seen, Key::Value(key), scheduler);
            let stack = self.stacks.remove(&key).unwrap_or_default();
            let duration_ns = self.spans.take_ended().last()?.duration_ns;
            Some(Pair { holder, name: self.name.clone(), value, duration_ns, stack })
        });
        if let Some(value) = begins {
            let named = self.pid_field.as_ref().and_then(|field| field.i64(event.data()));
            let (_, key) = self.place(seen, named.map_or(seen.pid, |pid| pid as i32), value);
            self.spans.begin(seen, Key::Value(key), scheduler);
            self.latest.extend(self.hook.has_stacks.then_some((seen.cpu, key)));
        }
        pair
    }

    /// Whose pair it is, and all that its two events must agree in.
    fn place(&self, seen: &Observation<'_>, pid: i32, value: u64) -> (Holder, u128) {
        let Hook { is_global, is_pinned, .. } = self.hook;
        let holder = match (is_global, is_pinned) {
            (false, _) => Holder::Task(pid),
            (true, true) => Holder::Cpu(seen.cpu),
            (true, false) => Holder::System,
        };
        let task = if is_global { 0 } else { pid.cast_unsigned() };
        let cpu = if is_pinned { seen.cpu } else { 0 };
        (holder, u128::from(task) << 96 | u128::from(cpu) << 64 | u128::from(value))
    }
}
