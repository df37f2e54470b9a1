//! A sampler and the command that it watches, from start to end.

use std::fs::File;
use std::time::Duration;

use debug_info::cache::BuildIdCache;
use trace_perf::{Metadata, Profile, SampledFiles, Sampler, SamplerOptions, Writer, Written};

use super::{Events, Held, HeldCommand, Target};
use crate::{Context, Control, Ending, Result};

/// How long records may wait in the kernel, and the command's end go unnoticed.
const ROUND: Duration = Duration::from_millis(50);

pub struct Session {
    sampler: Sampler,
    command: HeldCommand,
    limit: Option<Duration>,
    pub metadata: Metadata,
    /// Where a recording keeps the files that it sampled.
    pub cache: Option<BuildIdCache>,
    /// Why some were not kept.
    pub cache_warnings: Vec<String>,
}

/// A finished file, and how its recording ended.
pub struct Recorded {
    pub written: Written,
    /// An error here ended the recording early, but what came before is in the file.
    pub ending: Result<Ending>,
}

impl Session {
    /// Checks everything and opens the events. Nothing runs yet.
    pub fn open(
        target: &Target,
        events: Events,
        options: &SamplerOptions,
        control: &Control,
    ) -> Result<Self> {
        let Held { command, scope, specs } = target.hold(&events, control)?;
        let sampler = Sampler::open(specs, scope, options)?;
        let mut metadata = sampler.metadata().clone();
        metadata.tracepoints = events.tracepoints;
        metadata.recorder_version = Some(concat!("tcmd ", env!("CARGO_PKG_VERSION")).to_owned());
        let (cache, cache_warnings) = (BuildIdCache::of_user(), Vec::new());
        Ok(Self { sampler, command, limit: target.duration, metadata, cache, cache_warnings })
    }

    pub fn sampler(&self) -> &Sampler {
        &self.sampler
    }

    pub fn start(&mut self) -> Result<()> {
        self.sampler.start()?;
        self.command.release(self.limit)
    }

    /// Ends the command if it still runs.
    pub fn end(&mut self) {
        self.command.workload.end();
    }

    /// Waits for the next records and gives them to a live profile. With the last comes the ending.
    pub fn feed(&mut self, profile: &mut Profile) -> Result<Option<Ending>> {
        let mut round = Vec::new();
        let ending = self.next_round(&mut round)?;
        profile.feed(round);
        if ending.is_some() {
            profile.finish_feeding();
        }
        Ok(ending)
    }

    /// Runs from start to end, into `file`.
    pub fn record(
        &mut self,
        file: File,
        is_seekable: bool,
        on_start: impl FnOnce(),
    ) -> Result<Recorded> {
        let start_file = if is_seekable { Writer::seekable } else { Writer::piped };
        let mut writer = start_file(file, self.metadata.clone())
            .context("cannot start the file\n  choose another place with -o")?;
        let mut files = SampledFiles::new(&self.metadata);
        self.start()?;
        on_start();
        let mut ending = self.write_rounds(&mut writer, &mut files);
        self.end();
        writer.note_files(files.notes());
        let written = writer.finish().context("cannot finish the file")?;
        if written.shortened {
            ending = Err(trace_perf::Error::DiskFull.into());
        }
        self.cache_warnings = self.cache.iter().flat_map(|cache| files.keep(cache)).collect();
        Ok(Recorded { written, ending })
    }

    fn write_rounds(&mut self, writer: &mut Writer, files: &mut SampledFiles) -> Result<Ending> {
        let mut round = Vec::new();
        loop {
            round.clear();
            let ending = self.next_round(&mut round)?;
            files.observe(&round);
            writer.write_round(&round)?;
            if let Some(ending) = ending {
                return Ok(ending);
            }
        }
    }

    fn next_round(&mut self, out: &mut Vec<u8>) -> Result<Option<Ending>> {
        let tasks_live = self.sampler.wait(ROUND)?;
        // A command's events hang up a moment before its status can be had.
        let patience = if tasks_live { Duration::ZERO } else { ROUND };
        let targets_ended = !tasks_live && self.command.workload.pid().is_none();
        let ending =
            self.command.workload.wait(patience)?.or(targets_ended.then_some(Ending::Exited(0)));
        if ending.is_some() {
            self.sampler.finish(out)?;
        } else {
            self.sampler.read_round(out);
        }
        Ok(ending)
    }
}
