//! Records what `tcmd time` needs.

use anyhow::Result;
use trace_analysis::endpoints::{Endpoint, Endpoints};
use trace_print::safe::printable;
use trace_record::probing::timing::{Search, TimingProbes};
use trace_record::probing::{libraries, running_symbols};

use super::Args;
use crate::answers::recording::{Recipe, Scope};
use crate::answers::source::TraceInput;
use crate::exit::UsageError;
use crate::{console, workload};

/// The note in which a file keeps what its probes miss.
const WARNINGS: &str = "time warnings";
const EXEC: &str = "sched:sched_process_exec";

/// What a recording knows of its function.
#[derive(Default)]
pub struct Probed {
    /// The events of its probes.
    pub endpoints: Option<Endpoints>,
    /// The file that holds it, or `kernel`.
    pub owner: Option<String>,
    /// Whether only the calls after the command's `exec` are its own.
    pub starts_at_exec: bool,
}

pub fn record(args: &Args) -> Result<(TraceInput, Probed)> {
    let (mut recipe, mut probed) = (Recipe::new()?, Probed::default());
    let function = args.function.as_deref();
    // They are removed when this is dropped, after the recording.
    let _probes = function.map(|name| probe(args, name, &mut recipe, &mut probed)).transpose()?;
    args.from.iter().chain(&args.to).for_each(|event| recipe.event(event));
    recipe.causes();
    // Events that a field ties together, such as a disk's, often happen outside the command.
    let scope = if args.by.is_empty() { Scope::Command } else { Scope::System };
    Ok((args.trace.record(recipe, scope, args.answer.is_json())?, probed))
}

/// Warns again of what the probes missed that made the files of `source`.
pub fn repeat_warnings(source: &TraceInput) {
    let notes =
        source.files().iter().filter_map(|file| file.trace.metadata().extras().notes.get(WARNINGS));
    for warning in notes.flat_map(|note| note.split("\n\n")) {
        warn!("{}", warning.lines().map(printable).collect::<Vec<_>>().join("\n"));
    }
}

fn probe(
    args: &Args,
    name: &str,
    recipe: &mut Recipe,
    probed: &mut Probed,
) -> Result<Option<TimingProbes>> {
    let outside_parameters = name.split('(').next().unwrap_or(name);
    if (outside_parameters.contains(' ') && !name.contains('<') || name.contains('%'))
        && !name.contains("operator")
    {
        let advice = "FUNC is a function's name alone\n  to time other events, use --from and --to";
        return Err(UsageError::new(advice).into());
    }
    let notifier = console::notifier();
    let function = search(args)?.find(name, &notifier)?;
    probed.owner =
        Some(function.file().map_or("kernel".to_owned(), |file| file.display().to_string()));
    // There a probe on a function's first instruction can crash the kernel.
    if function.file().is_none() && cfg!(target_arch = "arm") && running_symbols()?.is_thumb() {
        recipe.tracer("function_graph");
        recipe.plan().top.functions.push(name.to_owned());
        return Ok(None);
    }
    probed.starts_at_exec =
        function.file().is_some() && !args.trace.command.is_empty() && recipe.has_event(EXEC);
    if probed.starts_at_exec {
        recipe.event(EXEC);
    }
    workload::catch_stop_signals()?;
    let timing = function.define(&notifier)?;
    timing.probes.events().iter().for_each(|event| recipe.event(event));
    if !timing.warnings.is_empty() {
        recipe.note(WARNINGS, timing.warnings.join("\n\n"));
    }
    let events = |role| Endpoint::of(timing.probes.events_of(role));
    probed.endpoints =
        Some(Endpoints { from: events(TimingProbes::BEGINS), to: events(TimingProbes::ENDS) });
    Ok(Some(timing))
}

fn search(args: &Args) -> Result<Search> {
    let program = args.trace.program()?;
    let (program, libraries) = match (args.trace.process()?, program) {
        _ if args.kernel => (None, Vec::new()),
        (Some(pid), _) => (libraries::program_of_process(pid), libraries::of_process(pid)),
        (None, program) => {
            (program.clone(), program.as_deref().map(libraries::of_program).unwrap_or_default())
        }
    };
    Ok(Search { file: args.exec.clone(), program, libraries })
}
