//! The locks that were waited for, each with its waiters and holders.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serialize;
use trace_analysis::locks::{Contention, Lock, Party, Space, user_of_lock};
use trace_analysis::stack_table::{Stack, StackTable};

use crate::safe::printable;
use crate::table::Table;
use crate::units::format_nanos;
use crate::words::{counted, percent, task};

/// The stacks that the text shows of a lock's waiters, and of its holders.
const MOST_PARTIES: usize = 3;

pub struct Answer<'a> {
    pub contention: &'a Contention,
    /// For each lock, the variable that it is.
    pub names: Vec<Option<&'a str>>,
    /// The rows of each table.
    pub top: usize,
    /// The locks whose stacks are shown.
    pub detailed: usize,
    pub max_stack: usize,
    /// Whether conditions, joins and the like rank among the locks.
    pub ranks_all: bool,
}

type Named<'a> = (&'a Lock, Option<&'a str>);

impl<'a> Answer<'a> {
    /// The locks, and the other futexes.
    fn ranks(&self) -> (Vec<Named<'a>>, Vec<Named<'a>>) {
        let all = self.contention.locks.iter().zip(self.names.iter().copied());
        all.partition(|(lock, _)| self.ranks_all || lock.kind.is_lock())
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let (locks, others) = self.ranks();
        let span = format_nanos(self.contention.span_ns);
        match locks.first() {
            Some(&first) => writeln!(out, "{}", self.verdict(first, &span))?,
            None => writeln!(out, "no thread waited for a lock in {span}")?,
        }
        self.write_table(if self.ranks_all { "waits" } else { "locks" }, &locks, out)?;
        for &(lock, name) in locks.iter().take(self.detailed.min(self.top)) {
            writeln!(out, "\n{}", printable(&title(lock, name)))?;
            self.write_parties(lock, &lock.waiters, ("waited", "wait"), out)?;
            self.write_parties(lock, &lock.holders, ("held up", "wakeup"), out)?;
            if lock.holders.is_empty() {
                writeln!(out, "  the holder is not known: no thread was seen to wake a waiter")?;
            }
        }
        self.write_table(
            "other waits, not known to be for locks (--all shows their stacks)",
            &others,
            out,
        )
    }

    fn verdict(&self, (lock, name): Named<'_>, span: &str) -> String {
        let (threads, total) =
            (counted(thread_count(lock), "thread"), format_nanos(lock.waits.total_ns));
        let mut text = format!(
            "{} is waited for most: {total} in {} of {threads}, in a recording of {span}",
            printable(&title(lock, name)),
            counted(lock.waits.count, "wait")
        );
        if let Some(holder) = lock.holders.first() {
            let share = percent(holder.times.total_ns, lock.waits.total_ns);
            let place = self
                .caller(holder)
                .map(|name| format!(", and let go in {name}"))
                .unwrap_or_default();
            text += &format!("\nfor {share} of that time it was held by {}{place}", who(holder));
        }
        if lock.unfinished > 0 {
            text += &format!(
                "\n{} for it had not ended when the recording did",
                counted(lock.unfinished, "wait")
            );
        }
        text
    }

    fn caller(&self, party: &Party) -> Option<Cow<'a, str>> {
        let stacks = &self.contention.stacks;
        user_of_lock(stacks.kernel(party.stack).iter().chain(stacks.user(party.stack)))
            .map(printable)
    }

    fn write_table(
        &self,
        heading: &str,
        locks: &[Named<'_>],
        out: &mut impl Write,
    ) -> io::Result<()> {
        let mut table = Table::new(&[
            ">total",
            ">waits",
            ">mean",
            ">max",
            ">unfinished",
            ">threads",
            "kind",
            "name",
            "mostly in",
            "address",
            "process",
        ]);
        for &(lock, name) in locks.iter().take(self.top) {
            let waits = lock.waits;
            let [total, mean, max] =
                [waits.total_ns, waits.mean_ns(), waits.max_ns].map(format_nanos);
            let unfinished =
                if lock.unfinished > 0 { lock.unfinished.to_string() } else { String::new() };
            table.row([
                total,
                waits.count.to_string(),
                mean,
                max,
                unfinished,
                thread_count(lock).to_string(),
                lock.kind.name().to_owned(),
                name.unwrap_or_default().to_owned(),
                lock.waiters
                    .first()
                    .and_then(|party| self.caller(party))
                    .unwrap_or_default()
                    .into_owned(),
                format!("{:#x}", lock.id.address),
                process_of(lock).map(|pid| pid.to_string()).unwrap_or_default(),
            ]);
        }
        table.write(heading, out)?;
        match locks.len().saturating_sub(self.top) {
            0 => Ok(()),
            more => writeln!(out, "  and {more} more (--top)"),
        }
    }

    fn write_parties(
        &self,
        lock: &Lock,
        parties: &[Party],
        (verb, noun): (&str, &str),
        out: &mut impl Write,
    ) -> io::Result<()> {
        for party in parties.iter().take(MOST_PARTIES) {
            let (time, share) = (
                format_nanos(party.times.total_ns),
                percent(party.times.total_ns, lock.waits.total_ns),
            );
            writeln!(
                out,
                "  {verb} {time} ({share}): {}, {}",
                who(party),
                counted(party.times.count, noun)
            )?;
            let functions = functions(&self.contention.stacks, party.stack);
            for function in functions.iter().take(self.max_stack) {
                writeln!(out, "      {}", printable(function))?;
            }
            if let more @ 1.. = functions.len().saturating_sub(self.max_stack) {
                writeln!(out, "      and {more} more (--max-stack)")?;
            }
        }
        match parties.len().saturating_sub(MOST_PARTIES) {
            0 => Ok(()),
            more => writeln!(
                out,
                "  {verb} at {} more, which the JSON lists",
                counted(more as u64, "stack")
            ),
        }
    }

    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        let (locks, others) = self.ranks();
        let [locks, other_waits] =
            [locks, others].map(|list| Vec::from_iter(list.into_iter().map(|it| self.json(it))));
        let Contention { left_out, span_ns, .. } = *self.contention;
        crate::json::write(&AnswerJson { locks, other_waits, left_out, span_ns }, out)
    }

    fn json(&self, (lock, name): Named<'a>) -> LockJson<'a> {
        let party = |party: &'a Party| PartyJson {
            comm: &party.task,
            tids: &party.threads,
            count: party.times.count,
            total_ns: party.times.total_ns,
            stack: functions(&self.contention.stacks, party.stack),
        };
        LockJson {
            name,
            address: format!("{:#x}", lock.id.address),
            kind: lock.kind.name(),
            pid: process_of(lock),
            count: lock.waits.count,
            total_ns: lock.waits.total_ns,
            max_ns: lock.waits.max_ns,
            unfinished: lock.unfinished,
            waiters: lock.waiters.iter().map(party).collect(),
            holders: lock.holders.iter().map(party).collect(),
        }
    }
}

fn title(lock: &Lock, name: Option<&str>) -> String {
    name.map_or_else(
        || format!("the {} at {:#x}", lock.kind.name(), lock.id.address),
        str::to_owned,
    )
}

fn process_of(lock: &Lock) -> Option<i32> {
    match lock.id.space {
        Space::Process(pid) => Some(pid),
        Space::Kernel | Space::Shared => None,
    }
}

fn thread_count(lock: &Lock) -> u64 {
    let mut threads = Vec::from_iter(lock.waiters.iter().flat_map(|party| &party.threads));
    threads.sort_unstable();
    threads.dedup();
    threads.len() as u64
}

fn who(party: &Party) -> String {
    match party.threads[..] {
        [thread] => task(&party.task, thread),
        _ => format!("{} ({} threads)", printable(&party.task), party.threads.len()),
    }
}

/// Innermost first.
fn functions(stacks: &StackTable, stack: Stack) -> Vec<&str> {
    stacks.kernel(stack).iter().chain(stacks.user(stack)).map(|name| &**name).collect()
}

#[derive(Serialize)]
struct AnswerJson<'a> {
    locks: Vec<LockJson<'a>>,
    other_waits: Vec<LockJson<'a>>,
    left_out: u64,
    span_ns: u64,
}

#[derive(Serialize)]
struct LockJson<'a> {
    name: Option<&'a str>,
    address: String,
    kind: &'static str,
    pid: Option<i32>,
    count: u64,
    total_ns: u64,
    max_ns: u64,
    unfinished: u64,
    waiters: Vec<PartyJson<'a>>,
    holders: Vec<PartyJson<'a>>,
}

#[derive(Serialize)]
struct PartyJson<'a> {
    comm: &'a str,
    tids: &'a [i32],
    count: u64,
    total_ns: u64,
    stack: Vec<&'a str>,
}
