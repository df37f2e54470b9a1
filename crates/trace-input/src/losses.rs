//! What a trace lacks, for the closing warnings.

use std::collections::{BTreeMap, BTreeSet};

use trace_format::{Event, FileOption, Loss, Lost, Record};

use crate::Problem;
use crate::file::InputFile;

/// The most CPUs that a warning lists.
const LISTED: usize = 8;

/// An instance's name and a CPU.
type BufferCpu = (String, u32);

#[derive(Clone, Copy, Default)]
struct Amount {
    counted: u64,
    /// The kernel could not count some of them.
    and_more: bool,
}

impl Amount {
    fn describe(self) -> String {
        match (self.counted, self.and_more) {
            (0, _) => "an unknown number of".to_owned(),
            (count, true) => format!("more than {count}"),
            (count, false) => count.to_string(),
        }
    }
}

/// What one pass over the records has met, by file.
#[derive(Default)]
pub(crate) struct Tally {
    pub met_events: bool,
    marks: BTreeMap<usize, BTreeMap<BufferCpu, Amount>>,
    /// How many events had no format, and their ids.
    unknown: BTreeMap<usize, (u64, BTreeSet<u16>)>,
}

impl Tally {
    #[inline(always)]
    pub fn add(&mut self, record: &Record<'_>) {
        match record {
            Record::Lost(loss) => self.add_loss(loss),
            Record::Event(event) => self.add_event(*event),
        }
    }

    #[inline(always)]
    pub fn add_event(&mut self, event: Event<'_>) {
        self.met_events = true;
        if event.format().is_none() {
            self.add_unknown(event.stream().file, event.id());
        }
    }

    fn add_loss(&mut self, loss: &Loss<'_>) {
        let place = (loss.stream.instance.clone(), loss.stream.cpu);
        let amount = self.marks.entry(loss.stream.file).or_default().entry(place).or_default();
        match loss.count {
            Lost::Counted(count) => amount.counted = amount.counted.saturating_add(count),
            Lost::Unknown => amount.and_more = true,
        }
    }

    #[cold]
    fn add_unknown(&mut self, file: usize, id: u16) {
        let (count, ids) = self.unknown.entry(file).or_default();
        *count += 1;
        ids.insert(id);
    }

    /// `cpus` are the selected ones; none means all.
    pub fn losses(&self, index: usize, file: &InputFile, cpus: &[u32]) -> Option<Problem> {
        let mut losses = self.marks.get(&index).cloned().unwrap_or_default();
        for (place, counted) in recorded_losses(file) {
            let amount = losses.entry(place).or_default();
            if counted > amount.counted {
                *amount = Amount { counted, and_more: false };
            }
        }
        losses.retain(|(_, cpu), amount| {
            (amount.counted > 0 || amount.and_more) && (cpus.is_empty() || cpus.contains(cpu))
        });
        if losses.is_empty() {
            return None;
        }
        let total = Amount {
            counted: losses.values().fold(0, |sum, amount| amount.counted.saturating_add(sum)),
            and_more: losses.values().any(|amount| amount.and_more),
        };
        let mut places: Vec<_> = losses.iter().take(LISTED).map(describe_place).collect();
        if losses.len() > LISTED {
            places.push(format!("and on {} more", losses.len() - LISTED));
        }
        let (total, places) = (total.describe(), places.join(", "));
        let for_overruns = match crate::import::InputKind::of(&file.trace) {
            crate::import::InputKind::PerfData => {
                "record with -a and a larger buffer (-m), or fewer samples"
            }
            _ => "record with a larger buffer (-b), or fewer events",
        };
        let extras = file.trace.metadata().extras();
        let causes = [
            (
                !file.trace.trimmed_cpus().is_empty(),
                "-m kept only the newest events, so the CPUs start at different times",
            ),
            (
                !extras.interference.is_empty(),
                "let no other program use the buffer, or record in an instance (-B)",
            ),
        ];
        let mut advice: Vec<_> =
            causes.iter().filter(|(applies, _)| *applies).map(|(_, text)| *text).collect();
        if advice.is_empty() || recorded_losses(file).values().any(|count| *count > 0) {
            advice.push(for_overruns);
        }
        let advice = advice.join("\n  ");
        let message = format!("{total} events were lost while recording\n  {places}\n  {advice}");
        Some(Problem::loss(&file.path, message))
    }

    pub fn unknown_events(&self, index: usize, file: &InputFile) -> Option<Problem> {
        let (count, ids) = self.unknown.get(&index)?;
        let listed: Vec<_> = ids.iter().take(LISTED).map(u16::to_string).collect();
        let more = if ids.len() > LISTED { ", ..." } else { "" };
        let message = format!(
            "{count} events cannot be decoded, as the file has no format for them (id {}{more})",
            listed.join(", "),
        );
        Some(Problem::damage(&file.path, message))
    }
}

/// What the recorder knew to be missing, apart from the buffers' own losses.
pub(crate) fn other_losses(file: &InputFile) -> impl Iterator<Item = Problem> {
    let extras = file.trace.metadata().extras();
    let missed = extras.missed_hits.iter().filter(|(_, count)| **count > 0);
    let missed = missed.map(|(event, count)| format!("the kernel missed {count} hits of {event}"));
    missed.chain(extras.interference.iter().cloned()).map(|what| Problem::loss(&file.path, what))
}

fn describe_place(((instance, cpu), amount): (&BufferCpu, &Amount)) -> String {
    let amount = amount.describe();
    let amount = amount.strip_suffix(" of").unwrap_or(&amount);
    match instance.as_str() {
        "" => format!("{amount} on CPU {cpu}"),
        _ => format!("{amount} on CPU {cpu} of {instance}"),
    }
}

/// The kernel's own counts. They include the events that a full buffer turned away, which leave no
/// mark among the others.
pub(crate) fn recorded_losses(file: &InputFile) -> BTreeMap<BufferCpu, u64> {
    let metadata = file.trace.metadata();
    let mut losses = BTreeMap::<BufferCpu, u64>::new();
    let mut place = BufferCpu::default();
    let statistics = metadata.options().iter().filter_map(|option| match option {
        FileOption::CpuStat(text) => Some(text.lines()),
        _ => None,
    });
    for (name, value) in statistics.flatten().filter_map(|line| line.split_once(": ")) {
        match name {
            "Buffer" => place.0 = value.trim().to_owned(),
            "CPU" => place.1 = value.trim().parse().unwrap_or(0),
            "overrun" | "commit overrun" | "dropped events" => {
                let count = losses.entry(place.clone()).or_default();
                *count = count.saturating_add(value.trim().parse().unwrap_or(0));
            }
            _ => {}
        }
    }
    for loss in &metadata.extras().losses {
        losses.insert((loss.instance.clone(), loss.cpu), loss.overrun.saturating_add(loss.dropped));
    }
    // A latency tracer overwrites its live buffer by design, and that buffer is not in the file.
    let buffers = file.trace.buffers();
    losses.retain(|(instance, _), _| buffers.iter().any(|buffer| buffer.name == *instance));
    losses
}
