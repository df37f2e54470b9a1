//! `--since` and `--until`.

use trace_input::request::Moment;

use crate::units::parse_nanos;

#[derive(Debug, Clone, Default, clap::Args)]
pub struct WindowArgs {
    /// Start at this time, such as 18.5; +200ms counts from the first event
    #[arg(long, value_name = "TIME", value_parser = parse_moment, help_heading = "Selection")]
    pub since: Option<Moment>,

    /// End at this time, given like --since
    #[arg(long, value_name = "TIME", value_parser = parse_moment, help_heading = "Selection")]
    pub until: Option<Moment>,
}

fn parse_moment(text: &str) -> Result<Moment, String> {
    let relative = text.strip_prefix('+');
    let text = relative.unwrap_or(text);
    let (nanoseconds, ticks) = match (parse_nanos(text), text.parse().ok()) {
        (Err(problem), None) => return Err(problem),
        (nanoseconds, ticks) => (nanoseconds.ok(), ticks),
    };
    Ok(Moment { from_first_event: relative.is_some(), nanoseconds, ticks })
}
