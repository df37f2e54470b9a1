//! The flags that say which events are watched, in which tasks, and for how long.

use std::ffi::OsString;
use std::str::FromStr;
use std::time::Duration;

use anyhow::Result;
use trace_format::format::{Abi, EventFormat};
use trace_perf::{EventSpec, Scope, Tracepoints};
use tracefs::Tracefs;

use crate::exit::UsageError;
use crate::units::parse_duration;
use crate::workload::{self, Workload};

/// CPUs, typed as `0,2-3`.
#[derive(Debug, Clone)]
pub struct CpuList(pub Vec<u32>);

impl FromStr for CpuList {
    type Err = &'static str;

    fn from_str(list: &str) -> Result<Self, Self::Err> {
        trace_perf::parse_cpu_list(list).map(Self).ok_or("expected CPU numbers, such as 0,2-3")
    }
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Target")]
pub struct TargetArgs {
    /// Watch every CPU (the default without a command)
    #[arg(short, long)]
    pub all_cpus: bool,
    /// Watch everything on these CPUs, such as 0,2-3
    #[arg(short = 'C', long, value_name = "LIST")]
    pub cpu: Option<CpuList>,
    /// Watch these running processes
    #[arg(short, long, value_name = "PID,...", value_delimiter = ',', conflicts_with_all = ["all_cpus", "cpu", "tid"])]
    pub pid: Vec<u32>,
    /// Watch these running threads
    #[arg(short, long, value_name = "TID,...", value_delimiter = ',', conflicts_with_all = ["all_cpus", "cpu"])]
    pub tid: Vec<u32>,
    /// Stop after this long, such as 10 or 500ms
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub duration: Option<Duration>,
    /// The command to watch, with its children. With -a, -C, -p or -t it only sets the time
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

impl TargetArgs {
    /// Starts the command, held before its `exec`. From here on, signals only ask to stop.
    pub fn hold(&self) -> Result<(Workload, Scope)> {
        let workload = workload::hold(&self.command, None)?;
        let scope = match (&self.cpu, workload.pid()) {
            _ if !self.pid.is_empty() => Scope::Processes(self.pid.clone()),
            _ if !self.tid.is_empty() => Scope::Threads(self.tid.clone()),
            (Some(cpus), _) => Scope::Cpus(cpus.0.clone()),
            (None, Some(pid)) if !self.all_cpus => Scope::Command(pid),
            (None, _) => Scope::System,
        };
        Ok((workload, scope))
    }
}

/// Events, and the formats of those that are tracepoints.
#[derive(Clone, Default)]
pub struct Events {
    pub specs: Vec<EventSpec>,
    pub tracepoints: Option<Tracepoints>,
}

impl Events {
    /// Reads the arguments of `-e`, or `usual` if there are none.
    pub fn parse(lists: &[String], usual: &str) -> Result<Self> {
        let mut events = Self::default();
        if lists.is_empty() {
            events.add(usual)?;
        }
        lists.iter().try_for_each(|list| events.add(list))?;
        Ok(events)
    }

    pub fn add(&mut self, list: &str) -> Result<()> {
        let parsed =
            EventSpec::parse_list(list, |pattern| find_tracepoints(pattern, &mut self.tracepoints));
        self.specs.extend(parsed.map_err(|error| match error.downcast_ref() {
            Some(trace_perf::Error::BadEvent { .. }) => UsageError::new(error.to_string()).into(),
            _ => error,
        })?);
        Ok(())
    }

    /// Adds an ftrace filter to every tracepoint.
    pub fn restrict(&mut self, filter: &str) -> Result<()> {
        if self.tracepoints.is_none() {
            return Err(UsageError::new(
                "--filter works on tracepoints only\n  name one with -e SYSTEM:NAME",
            )
            .into());
        }
        for spec in self.specs.iter_mut().filter(|spec| spec.is_tracepoint()) {
            spec.filter = Some(
                spec.filter
                    .as_ref()
                    .map_or(filter.to_owned(), |other| format!("({other}) && ({filter})")),
            );
        }
        Ok(())
    }
}

fn find_tracepoints(pattern: &str, known: &mut Option<Tracepoints>) -> Result<Vec<(String, u64)>> {
    let tracefs = Tracefs::locate()?;
    let events = tracefs.find_events(pattern)?;
    trace_record::probing::check_unchanged(
        events.iter().map(|event| (event.system.as_str(), event.name.as_str())),
    )?;
    let tracepoints = match known {
        Some(tracepoints) => tracepoints,
        None => known.insert(describe_tracing(&tracefs)?),
    };
    let mut found = Vec::new();
    for event in events {
        let text = tracefs.event_format(&event)?.into_bytes();
        found.push((
            event.to_string(),
            EventFormat::parse(&event.system, &text, Abi::NATIVE)?.id().into(),
        ));
        let format = (event.system, text);
        if !tracepoints.formats.contains(&format) {
            tracepoints.formats.push(format);
        }
    }
    Ok(found)
}

fn describe_tracing(tracefs: &Tracefs) -> Result<Tracepoints> {
    let mut tracepoints = Tracepoints::default();
    tracepoints.header_page = tracefs.top().read_bytes("events/header_page")?;
    tracepoints.header_event = tracefs.top().read_bytes("events/header_event")?;
    tracepoints.printk_formats = tracefs.printk_formats()?;
    Ok(tracepoints)
}
