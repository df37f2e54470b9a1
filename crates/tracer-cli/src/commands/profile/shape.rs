//! The flags that shape a profile, which `profile`, `record` and `report` share.

use std::io::{self, Write};

use trace_analysis::profile::{BadHook, Hook, Profile};
use trace_format::Metadata;
use trace_print::answers::profile::{TaskName, View};
use trace_record::Request;
use tracefs::EventRequest;

use crate::console::Format;

/// The events whose stacks a profile shows.
const STACK_EVENTS: &[&str] = &["sched:sched_switch", "sched:sched_wakeup"];

/// The other events that a profile pairs.
const EVENTS: &[&str] = &[
    "sched:sched_process_exec",
    "irq:irq_handler_*",
    "irq:softirq_*",
    "raw_syscalls",
    "exceptions:page_fault_user",
];

/// The notes in which a file keeps -G and --by-comm.
const BY_CPU_NOTE: &str = "profile interrupts by CPU";
const BY_NAME_NOTE: &str = "profile by name";

#[derive(Debug, Clone, Default, PartialEq, clap::Args)]
pub struct ShapeArgs {
    /// Give interrupts to their CPUs, and not to the tasks that they interrupt
    #[arg(short = 'G', help_heading = "Profile")]
    interrupts_by_cpu: bool,

    /// Time a pair of events: START,FIELD[,PID_FIELD]/END,FIELD[,FLAGS]
    #[arg(short = 'H', value_name = "HOOK", help_heading = "Profile")]
    hooks: Vec<Hook>,

    /// Add up the tasks of each name
    #[arg(long, help_heading = "Profile")]
    by_comm: bool,
}

impl ShapeArgs {
    pub fn is_given(&self) -> bool {
        *self != Self::default()
    }

    /// Adds the hooks' events, and notes for the file. `with_usual` adds all that a profile pairs.
    pub fn add_to(&self, request: &mut Request, with_usual: bool) {
        let event = |pattern: &str, has_stacks: bool| {
            let mut event = EventRequest::new(pattern);
            event.triggers.extend(has_stacks.then(|| "stacktrace".to_owned()));
            event
        };
        if with_usual {
            request.optional_events.extend(STACK_EVENTS.iter().map(|name| event(name, true)));
            request.optional_events.extend(EVENTS.iter().map(|name| event(name, false)));
        }
        for Hook { ends: [(start, _), (end, _)], has_stacks, .. } in &self.hooks {
            request.plan.top.events.extend([event(start, *has_stacks), event(end, false)]);
        }
        let hooks = Vec::from_iter(self.hooks.iter().map(|hook| hook.text.as_str())).join("\n");
        let notes = [
            (!hooks.is_empty()).then_some((Hook::NOTE, hooks.as_str())),
            self.interrupts_by_cpu.then_some((BY_CPU_NOTE, "yes")),
            self.by_comm.then_some((BY_NAME_NOTE, "yes")),
        ];
        request
            .notes
            .extend(notes.iter().flatten().map(|&(name, text)| (name.into(), text.into())));
    }

    /// These flags, and those that the file was recorded with.
    pub fn with_stored(&self, metadata: &Metadata) -> Self {
        let (notes, mut all) = (&metadata.extras().notes, self.clone());
        all.interrupts_by_cpu |= notes.contains_key(BY_CPU_NOTE);
        all.by_comm |= notes.contains_key(BY_NAME_NOTE);
        all.hooks.extend(Hook::all_of(metadata).into_iter().filter(|it| !self.hooks.contains(it)));
        all
    }

    pub fn start(&self, metadata: &Metadata) -> Result<Profile, BadHook> {
        Profile::shaped(metadata, &self.hooks, self.interrupts_by_cpu)
    }

    pub fn write(
        &self,
        profile: &Profile,
        pids: &[i32],
        metadata: &Metadata,
        name: &dyn Fn(i32) -> TaskName,
        format: Format,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let view = View { profile, pids, is_by_name: self.by_comm, metadata, name };
        match format {
            Format::Text => view.write(out)?,
            Format::Json => trace_print::json::write_in_order(&view.to_json(), out)?,
        }
        if profile.left_out() > 0 {
            warn!("{} pairs span lost events, and are left out", profile.left_out());
        }
        Ok(())
    }
}
