//! `--since` and `--until`.

use std::str::FromStr;

use trace_format::Selection;

use crate::exit::UsageError;
use crate::units::parse_nanos;

#[derive(Debug, Clone, Default, clap::Args)]
pub struct WindowArgs {
    /// Start at this time, such as 18.5; +200ms counts from the first event
    #[arg(long, value_name = "TIME", help_heading = "Selection")]
    since: Option<Moment>,

    /// End at this time, given like --since
    #[arg(long, value_name = "TIME", help_heading = "Selection")]
    until: Option<Moment>,
}

impl WindowArgs {
    /// Whether all times are selected.
    pub fn is_empty(&self) -> bool {
        self.since.is_none() && self.until.is_none()
    }
}

/// A time as typed. What it means depends on the trace's clock.
#[derive(Debug, Clone, Copy)]
struct Moment {
    from_first_event: bool,
    nanoseconds: Option<u64>,
    ticks: Option<u64>,
}

impl FromStr for Moment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let relative = text.strip_prefix('+');
        let text = relative.unwrap_or(text);
        let (nanoseconds, ticks) = match (parse_nanos(text), text.parse().ok()) {
            (Err(problem), None) => return Err(problem),
            (nanoseconds, ticks) => (nanoseconds.ok(), ticks),
        };
        Ok(Self { from_first_event: relative.is_some(), nanoseconds, ticks })
    }
}

impl Moment {
    fn time(self, in_ticks: bool, first_time: impl Fn() -> u64) -> Result<u64, UsageError> {
        let time = if in_ticks {
            self.ticks.ok_or(
                "this trace's clock does not count seconds\n  \
                 give --since and --until as the report prints them, or convert with --ts2secs",
            )
        } else {
            self.nanoseconds.ok_or(
                "--since or --until is too late for any trace\n  \
                 a bare number is seconds; write nanoseconds as 18018166590ns",
            )
        };
        let origin = if self.from_first_event { first_time() } else { 0 };
        Ok(time.map_err(UsageError::new)?.saturating_add(origin))
    }
}

/// The selected times, with both ends.
pub(super) struct Window {
    since: Option<u64>,
    until: Option<u64>,
}

impl Window {
    pub(super) fn new(
        args: &WindowArgs,
        in_ticks: bool,
        first_time: impl Fn() -> u64,
    ) -> Result<Self, UsageError> {
        let time = |moment: Moment| moment.time(in_ticks, &first_time);
        match (args.since.map(time).transpose()?, args.until.map(time).transpose()?) {
            (Some(since), Some(until)) if since > until => {
                Err(UsageError::new("--until is before --since"))
            }
            (since, until) => Ok(Self { since, until }),
        }
    }

    /// Widens each end that is a whole microsecond to all that rounds to it.
    pub(super) fn cover_rounding(&mut self) {
        let is_whole = |time: &&mut u64| time.is_multiple_of(1000);
        if let Some(since) = self.since.as_mut().filter(is_whole) {
            *since = since.saturating_sub(500);
        }
        if let Some(until) = self.until.as_mut().filter(is_whole) {
            *until = until.saturating_add(499);
        }
    }

    pub(super) fn narrow(&self, mut selection: Selection) -> Selection {
        if let Some(since) = self.since {
            selection = selection.since(since);
        }
        if let Some(until) = self.until {
            selection = selection.until(until);
        }
        selection
    }
}
