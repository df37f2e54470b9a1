//! What all instances share, and whether a plan can have it without disturbing anyone.

use super::settings::{has_functions, leftover};
use super::{BufferPlan, Mode};
use crate::functions::{GRAPH, GRAPH_NOTRACE};
use crate::journal::Ledger;
use crate::tracers::{family, is_function_tracer};
use crate::{Error, Instance, Request, Result, Tracefs, is_latency_tracer, options};

/// The switch for all function tracing. Being absolute, it replaces any path that it is joined to.
pub(crate) const FTRACE_ENABLED: &str = "/proc/sys/kernel/ftrace_enabled";

/// Which tracers a shared setting affects.
type Affects = fn(&str) -> bool;

const GRAPHS: Affects = |tracer| tracer == "function_graph";
const THRESHOLDS: Affects = |tracer| {
    GRAPHS(tracer)
        || is_latency_tracer(tracer)
        || matches!(family(tracer), Some("hwlat" | "osnoise"))
};
const FUNCTIONS: Affects = |tracer| is_function_tracer(tracer) || is_latency_tracer(tracer);

/// Everyone else who is tracing.
struct Others<'a> {
    ledger: &'a Ledger,
    /// Each instance outside the plan that runs a tracer.
    tracers: Vec<(Instance, String)>,
    /// Only a recording defers to settings that no tcmd holds: `start` and `set` are told to change them.
    mode: Mode,
}

pub(super) fn check(
    tracefs: &Tracefs,
    ledger: &Ledger,
    request: &Request,
    mode: Mode,
    buffers: &[BufferPlan],
    notes: &mut Vec<String>,
) -> Result<()> {
    let top = tracefs.top();
    let others = Others::survey(tracefs, ledger, mode, buffers)?;
    others.check_families(buffers)?;
    others.check_changes(&top, request)?;
    for buffer in buffers {
        others.check_options(&top, buffer)?;
        if !buffer.settings.not_graphed.is_empty() {
            others.claim(GRAPH_NOTRACE, GRAPHS)?;
        }
    }
    if mode != Mode::Set {
        others.check_leftovers(&top, request, buffers, notes)?;
    }
    if mode == Mode::Record {
        others.check_top_is_on(&top, buffers, notes)?;
    }
    Ok(())
}

impl<'a> Others<'a> {
    fn survey(
        tracefs: &Tracefs,
        ledger: &'a Ledger,
        mode: Mode,
        buffers: &[BufferPlan],
    ) -> Result<Self> {
        let mut instances = tracefs.instances()?;
        instances.insert(0, tracefs.top());
        instances.retain(|instance| buffers.iter().all(|ours| ours.place.instance != *instance));
        // An instance may be removed at any moment.
        let running = |instance: Instance| {
            let tracer = instance.tracer().ok().filter(|tracer| tracer != "nop")?;
            Some((instance, tracer))
        };
        Ok(Self { ledger, tracers: instances.into_iter().filter_map(running).collect(), mode })
    }

    /// The refusal of `what`, if a tracer that it `affects` is running elsewhere.
    fn user(&self, what: &str, affects: impl Fn(&str) -> bool, always: bool) -> Result<()> {
        for (instance, tracer) in self.tracers.iter().filter(|(_, tracer)| affects(tracer)) {
            if let Some(holder) = self.ledger.holder(instance) {
                return Err(holder.refusal(what));
            }
            if always || self.mode == Mode::Record {
                let flag = instance.name().map(|name| format!(" -B {name}")).unwrap_or_default();
                return Err(Error::Taken {
                    what: what.into(),
                    by: format!("the {tracer} tracer in {instance}"),
                    advice: format!(
                        "all instances share it: do without, or run `tcmd reset{flag}`"
                    ),
                });
            }
        }
        Ok(())
    }

    /// Refuses to change `file` under someone who depends on it, or who will put it back.
    fn claim(&self, file: &str, affects: impl Fn(&str) -> bool) -> Result<()> {
        match self.ledger.changer(file) {
            Some(holder) => Err(holder.refusal(file)),
            None => self.user(file, affects, false),
        }
    }

    fn check_families(&self, buffers: &[BufferPlan]) -> Result<()> {
        let mut ours = Vec::new();
        for tracer in buffers.iter().filter_map(|buffer| buffer.settings.tracer()) {
            let Some(kind) = family(tracer) else { continue };
            self.user(&format!("the {tracer} tracer"), |other| family(other) == Some(kind), true)?;
            if ours.contains(&kind) {
                let problem = format!("the kernel runs only one {kind} tracer at a time");
                return Err(Error::invalid(problem, "give it to one buffer"));
            }
            ours.push(kind);
        }
        Ok(())
    }

    fn check_changes(&self, top: &Instance, request: &Request) -> Result<()> {
        let needs = |file: &str, what: &str, config| {
            let missing = || Error::Unsupported { what: what.into(), config };
            top.has(file).then_some(()).ok_or_else(missing)
        };
        let graph_config = "CONFIG_FUNCTION_GRAPH_TRACER";
        if !request.graph_functions.is_empty() {
            needs(GRAPH, "graph filter", graph_config)?;
            self.claim(GRAPH, GRAPHS)?;
        }
        if let Some(depth) = request.max_graph_depth {
            needs("max_graph_depth", "graph depth limit", graph_config)?;
            self.claim_value(top, "max_graph_depth", depth.into(), GRAPHS)?;
        }
        if let Some(size) = request.cmdlines_size {
            self.check_cmdlines(top, size)?;
        }
        if request.disable_ftrace {
            self.claim(FTRACE_ENABLED, FUNCTIONS)?;
        }
        Ok(())
    }

    fn claim_value(&self, top: &Instance, file: &str, new: u64, affects: Affects) -> Result<()> {
        if top.value(file)? == new.to_string() && self.ledger.changer(file).is_none() {
            return Ok(());
        }
        self.claim(file, affects)
    }

    /// Resizing wipes the task names, which everyone who traces depends on.
    fn check_cmdlines(&self, top: &Instance, size: u32) -> Result<()> {
        const FILE: &str = "saved_cmdlines_size";
        if !(1..=32768).contains(&size) {
            let problem = format!("the kernel cannot remember {size} task names");
            return Err(Error::invalid(problem, "give --cmdlines-size from 1 to 32768"));
        }
        match self.ledger.holder(top) {
            Some(holder) => Err(holder.refusal(FILE)),
            None => self.claim_value(top, FILE, size.into(), |_| true),
        }
    }

    fn check_options(&self, top: &Instance, buffer: &BufferPlan) -> Result<()> {
        for (option, on) in &buffer.settings.options {
            let Some(owner) = options::owner(option) else { continue };
            let file = options::file(option);
            if (top.value(&file)? != "0") != *on || self.ledger.changer(&file).is_some() {
                self.claim(&file, |tracer| tracer == owner)?;
            }
        }
        Ok(())
    }

    /// A shared limit that the plan does not set would narrow its trace. One that was set by hand
    /// is honoured, as trace-cmd honours it; one that belongs to a running trace is a refusal.
    fn check_leftovers(
        &self,
        top: &Instance,
        request: &Request,
        buffers: &[BufferPlan],
        notes: &mut Vec<String>,
    ) -> Result<()> {
        let runs =
            |affects: Affects| buffers.iter().filter_map(|b| b.settings.tracer()).any(affects);
        let is_set = |file| top.value(file).is_ok_and(|value| value != "0");
        let mut found: Vec<(&str, Affects)> = Vec::new();
        if runs(GRAPHS) {
            let prunes = buffers.iter().any(|buffer| !buffer.settings.not_graphed.is_empty());
            let limits = [
                (GRAPH, request.graph_functions.is_empty() && has_functions(top, GRAPH)?),
                (GRAPH_NOTRACE, !prunes && has_functions(top, GRAPH_NOTRACE)?),
                ("max_graph_depth", request.max_graph_depth.is_none() && is_set("max_graph_depth")),
            ];
            found.extend(
                limits.iter().filter(|(_, is_set)| *is_set).map(|&(file, _)| (file, GRAPHS)),
            );
        }
        if runs(THRESHOLDS) && is_set("tracing_thresh") {
            found.push(("tracing_thresh", THRESHOLDS));
        }
        for (file, affects) in found {
            self.claim(file, affects)?;
            notes.push(leftover(file));
        }
        self.check_inherited_stacks(top, buffers)
    }

    /// Someone's `--func-stack` would put a stack on every function of ours.
    fn check_inherited_stacks(&self, top: &Instance, buffers: &[BufferPlan]) -> Result<()> {
        let file = options::file("func_stack_trace");
        let is_exposed = |buffer: &BufferPlan| {
            let is_named =
                buffer.settings.options.iter().any(|(name, _)| name == "func_stack_trace");
            buffer.settings.tracer() == Some("function") && !is_named
        };
        if buffers.iter().any(is_exposed) && top.value(&file).is_ok_and(|value| value != "0") {
            self.claim(&file, |tracer| tracer == "function")?;
        }
        Ok(())
    }

    /// The irqsoff tracers record nothing in any instance while the top buffer is off.
    fn check_top_is_on(
        &self,
        top: &Instance,
        buffers: &[BufferPlan],
        notes: &mut Vec<String>,
    ) -> Result<()> {
        let mut tracers = buffers.iter().filter_map(|buffer| buffer.settings.tracer());
        let Some(tracer) = tracers.find(|&tracer| family(tracer) == Some("irqsoff")) else {
            return Ok(());
        };
        if buffers.iter().any(|buffer| buffer.place.instance == *top) {
            return Ok(());
        }
        if self.ledger.holder(top).is_some_and(|holder| holder.alive) {
            notes.push(format!("{tracer} sees nothing whenever the top buffer's tracing_on is 0"));
        } else if !top.is_on()? {
            return Err(Error::invalid(
                format!("{tracer} records nothing in an instance while the top tracing_on is 0"),
                "switch it on with `tcmd restart`, or free the top buffer with `tcmd reset`",
            ));
        }
        Ok(())
    }
}
