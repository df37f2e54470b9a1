//! LTTng traces, read through babeltrace2.

mod line;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, ErrorKind, Read, Seek};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use rustc_hash::FxHashMap;
use trace_analysis::endpoints::{Endpoint, Endpoints, Hit, key_of};
use trace_analysis::subject::Subject;
use trace_analysis::{LossWindows, Observation, Observer, Pass, Threads, What};
use trace_format::format::SymbolTable;

use crate::exit::Outcome;
use crate::units::parse_nanos;
use line::Line;

/// A session's folder holds its traces at `ust/uid/1000/64-bit`, perhaps under a snapshot's name.
const DEEPEST_TRACE: usize = 6;

pub struct Lttng {
    folder: PathBuf,
    /// Empty: such a trace has no kernel addresses to name.
    pub symbols: SymbolTable,
    learnt: RefCell<Learnt>,
}

/// What the latest pass found beside the events.
#[derive(Default)]
struct Learnt {
    events: BTreeSet<String>,
    task_names: FxHashMap<i32, String>,
    /// Each CPU's thread, for a kernel trace without the `tid` context.
    running: BTreeMap<u32, i32>,
    lacks_threads: bool,
    losses: Vec<(u64, u64)>,
    failure: Option<String>,
}

impl Lttng {
    /// `None` unless `path` is a folder with a CTF trace in it or below.
    pub fn open(path: &Path) -> Option<Self> {
        let (symbols, learnt) = Default::default();
        holds_trace(path, DEEPEST_TRACE).then(|| Self { folder: path.to_owned(), symbols, learnt })
    }

    pub fn read(
        &self,
        watch: &Endpoints,
        visit: &mut impl FnMut(&Observation<'_>, Hit),
    ) -> Result<()> {
        let mut messages = tempfile::tempfile().context("cannot make a temporary file")?;
        let mut child = Command::new("babeltrace2")
            .args(["--clock-seconds", "--no-delta", "--color=never"])
            .arg(std::path::absolute(&self.folder)?)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(messages.try_clone()?)
            .spawn()
            .map_err(|error| match error.kind() {
                ErrorKind::NotFound => anyhow::anyhow!(
                    "reading an LTTng trace needs babeltrace2\n  install it, such as with `apt install babeltrace2`"
                ),
                _ => anyhow::Error::new(error).context("cannot run babeltrace2"),
            })?;
        let mut learnt = Learnt::default();
        let read =
            learnt.read(BufReader::new(child.stdout.take().context("no pipe")?), watch, visit);
        // The pipe is closed by now, which ends a babeltrace2 that still writes.
        let status = child.wait()?;
        read?;

        let mut text = Vec::new();
        messages.rewind()?;
        messages.read_to_end(&mut text)?;
        let text = String::from_utf8_lossy(&text);
        learnt.losses = text.lines().filter_map(discarded_between).collect();
        if !status.success() {
            let reason =
                text.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("no reason given");
            let failure =
                format!("babeltrace2 failed on {}: {}", self.folder.display(), reason.trim());
            if learnt.events.is_empty() {
                bail!(failure);
            }
            learnt.failure = Some(failure);
        }
        self.learnt.replace(learnt);
        Ok(())
    }

    /// babeltrace2 does not say which CPU discarded events, so all of them count as blind.
    pub fn add_losses(&self, windows: &mut LossWindows) {
        let learnt = self.learnt.borrow();
        for &(from, until) in &learnt.losses {
            learnt.running.keys().for_each(|&cpu| windows.add(cpu, from, until));
        }
    }

    /// Gives the observer, the threads, and whether events were lost.
    pub fn analyse<O: Observer>(
        &self,
        endpoints: &Endpoints,
        subject: &Subject,
        start: impl Fn() -> O,
    ) -> Result<(O, Threads, bool)> {
        let (mut windows, mut threads) = (LossWindows::default(), Threads::default());
        let pass = |windows: &LossWindows| {
            let (mut observer, mut subject, mut edges) =
                (start(), subject.clone(), windows.replay());
            self.read(endpoints, &mut |seen, hit| {
                while let Some(edge) = edges.next_before(seen.ts) {
                    observer
                        .observe(&edge, &Pass::without_event(&threads, &subject, Hit::default()));
                }
                subject.observe(seen);
                observer.observe(seen, &Pass::without_event(&threads, &subject, hit));
            })
            .map(|()| observer)
        };
        let mut observer = pass(&windows)?;
        self.add_losses(&mut windows);
        if !windows.is_empty() {
            observer = pass(&windows)?;
        }
        for (&pid, name) in &self.learnt.borrow().task_names {
            threads.set_name(pid, name.as_bytes());
        }
        Ok((observer, threads, !windows.is_empty()))
    }

    pub fn revisit(
        &self,
        times: RangeInclusive<u64>,
        mut visit: impl FnMut(&Observation<'_>, &str),
    ) {
        let read = self.read(&Endpoints::default(), &mut |seen, _| {
            if times.contains(&seen.ts) {
                visit(seen, "other");
            }
        });
        if let Err(error) = read {
            self.learnt.borrow_mut().failure = Some(error.to_string());
        }
    }

    pub fn event_names(&self) -> Vec<String> {
        self.learnt.borrow().events.iter().take(40).cloned().collect()
    }

    pub fn finish(&self) -> Outcome {
        let learnt = self.learnt.borrow();
        if learnt.lacks_threads {
            warn!(
                "the trace does not name its threads, so events are paired by process or CPU\n  \
                 record it after `lttng add-context --userspace --type=vtid`"
            );
        }
        learnt.failure.iter().for_each(|failure| warn!("{failure}"));
        if learnt.failure.is_some() { Outcome::Partial } else { Outcome::Done }
    }
}

impl Learnt {
    fn read(
        &mut self,
        mut text: impl BufRead,
        watch: &Endpoints,
        visit: &mut impl FnMut(&Observation<'_>, Hit),
    ) -> Result<()> {
        let mut bytes = Vec::new();
        while text.read_until(b'\n', &mut bytes)? > 0 {
            if let Some(line) = Line::parse(&String::from_utf8_lossy(&bytes)) {
                let hit = Hit { begins: key(&line, &watch.from)?, ends: key(&line, &watch.to)? };
                visit(&self.observation(&line), hit);
            }
            bytes.clear();
        }
        Ok(())
    }

    fn observation<'a>(&mut self, line: &Line<'a>) -> Observation<'a> {
        if !self.events.contains(line.event) {
            self.events.insert(line.event.to_owned());
        }
        let cpu = line.context_number("cpu_id").unwrap_or(0) as u32;
        let what = line.meaning().unwrap_or(What::Other);
        if let What::Wakeup { task, .. } = &what {
            name_task(&mut self.task_names, task);
        }
        let running = self.running.entry(cpu).or_insert(-1);
        let thread = line.context_number("tid").or_else(|| line.context_number("vtid"));
        let pid = match (what, thread) {
            (What::Switch { previous, next, .. }, _) => {
                *running = next.pid;
                [previous, next].iter().for_each(|task| name_task(&mut self.task_names, task));
                previous.pid
            }
            (_, Some(thread)) => thread as i32,
            _ if *running >= 0 => *running,
            _ => {
                self.lacks_threads |= line.event.contains(':');
                line.context_number("vpid").unwrap_or(0) as i32
            }
        };
        if let Some(name) = line.context("procname")
            && self.task_names.get(&pid).is_none_or(|known| known != name)
        {
            self.task_names.insert(pid, name.to_owned());
        }
        Observation::new(line.ts, cpu, pid, what)
    }
}

fn name_task(names: &mut FxHashMap<i32, String>, task: &trace_analysis::TaskRef<'_>) {
    if task.pid != 0 {
        names.insert(task.pid, String::from_utf8_lossy(task.comm).into_owned());
    }
}

fn key(line: &Line<'_>, end: &Endpoint) -> Result<Option<trace_analysis::spans::Key>> {
    let (provider, name) = line.event.split_once(':').unwrap_or(("", line.event));
    if !end.matches(provider, name) {
        return Ok(None);
    }
    match key_of(end.fields.iter().map(|field| line.key_part(field))) {
        None => bail!("{} has no field {}", line.event, end.fields.join(" or no ")),
        key => Ok(key),
    }
}

/// `WARNING: Tracer discarded 7 events between [1.5] and [1.6] in trace …`
fn discarded_between(warning: &str) -> Option<(u64, u64)> {
    let (_, rest) = warning.split_once(" discarded ")?;
    let range = rest.split_once("between [").and_then(|(_, rest)| {
        let (from, rest) = rest.split_once("] and [")?;
        Some((parse_nanos(from).ok()?, parse_nanos(rest.split_once(']')?.0).ok()?))
    });
    Some(range.unwrap_or((0, u64::MAX)))
}

fn holds_trace(folder: &Path, depth: usize) -> bool {
    let below = || folder.read_dir().into_iter().flatten().flatten();
    folder.join("metadata").is_file()
        || depth > 0
            && below().any(|entry| {
                entry.file_type().is_ok_and(|kind| kind.is_dir())
                    && holds_trace(&entry.path(), depth - 1)
            })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warning_of_discarded_events_gives_their_window() {
        let warning = "WARNING: Tracer discarded 7 events between [1.500000000] and [1.600000001] in trace \"a\"";
        assert_eq!(discarded_between(warning), Some((1_500_000_000, 1_600_000_001)));
        assert_eq!(discarded_between("something else"), None);
    }
}
