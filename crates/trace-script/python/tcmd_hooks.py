"""Calls a script's functions. `Hooks` has a method for each kind of tcmd's messages."""

from __future__ import annotations

import re
import sys
from binascii import a2b_base64
from typing import Any, Callable

import perf_trace_context
import tcmd_machine
from tcmd_samples import EventType, Function, Sample, Site, callchain, dictionary
from tcmd_tables import Tables

# What perf passes for the machine of a sample that is of no guest.
HOST = -1
MOST_EVENTS_NAMED = 4


class Hooks:
    def __init__(self, names: dict[str, Any]) -> None:
        self.names = names
        self.events: dict[int, EventType] = {}
        self.sites: dict[int, Site] = {}
        self.context = perf_trace_context.perf_script_context
        self.has_handled = False
        self.call("trace_begin")
        # A script may turn these on as late as in trace_begin.
        self.tables = None
        if names.get("perf_db_export_mode"):
            has_paths = bool(names.get("perf_db_export_callchains"))
            self.tables = Tables(self.call, self.sites, has_paths)

    def find(self, name: str) -> Callable[..., object] | None:
        # Looked up each time, since a script may replace its handlers as it goes.
        handler = self.names.get(name)
        return handler if callable(handler) else None

    def call(self, name: str, *arguments: object) -> bool:
        handler = self.find(name)
        if handler:
            handler(*arguments)
        return handler is not None

    def event(
        self, number: int, name: str, attr: str, handler: str | None, fields: list[str]
    ) -> None:
        # No `def` can spell the system xhci-hcd.
        if handler and handler not in self.names:
            handler = identifier(handler)
        self.events[number] = EventType(name, a2b_base64(attr), handler, fields)

    def value_names(
        self, event: int, field: str, delimiter: str | None, names: list[tuple[int, str]]
    ) -> None:
        handler = self.events[event].handler
        if delimiter is None:
            self.call("define_symbolic_field", handler, field)
        else:
            self.call("define_flag_field", handler, field, delimiter)
        define = "define_symbolic_value" if delimiter is None else "define_flag_value"
        for value, name in names:
            self.call(define, handler, field, value, name)

    def site(
        self, number: int, dso: str | None, build_id: str, offset: int, function: Any, *rest: Any
    ) -> None:
        self.sites[number] = Site(dso, build_id, offset, function and Function(*function), *rest)

    def sample(self, *values: Any) -> None:
        sample = Sample(*values)
        event = self.events[sample.event]
        self.context.site = self.sites[sample.site]
        if self.tables:
            self.has_handled = True
            self.tables.sample(sample, event)
        elif self.find("process_event"):
            self.has_handled = True
            self.call(
                "process_event",
                dictionary(sample, event, self.sites, callchain(sample, self.sites)),
            )

    def tracepoint(self, values: list[Any], common: list[int], fields: list[Any]) -> None:
        event = self.events[values[0]]
        own = self.find(event.handler or "")
        handler = own or self.find("trace_unhandled")
        if handler is None:
            return
        self.has_handled = True
        sample = Sample(*values)
        self.context.site = self.sites[sample.site]
        self.context.common = common
        nodes = callchain(sample, self.sites) if sample.stack else []
        head = (sample.cpu, *divmod(sample.time, 1_000_000_000), common[0], sample.comm, nodes)
        fields = [bytearray(a2b_base64(it["bytes"])) if type(it) is dict else it for it in fields]
        arguments: list[object] = [event.handler, self.context]
        if own:
            arguments += (*head, *fields)
        else:
            keys = [f"common_{key}" for key in ("cpu", "s", "ns", "pid", "comm", "callchain")]
            arguments.append(dict(zip([*keys, *event.fields], [*head, *fields])))
        code = getattr(handler, "__code__", None)
        if code and code.co_argcount == len(arguments) + 1:
            arguments.append(dictionary(sample, event, self.sites, nodes))
        try:
            handler(*arguments)
        except TypeError as error:
            if own and error.__traceback__ and not error.__traceback__.tb_next:
                listed = ", ".join(event.fields) or "none"
                error.args = (
                    f"{error}\n  it gets eight common arguments, and then the fields that"
                    f" {event.name} has in this trace: {listed}",
                )
            raise

    def comm(self, pid: int, tid: int, name: str, time: int, is_exec: bool) -> None:
        if self.tables:
            self.tables.threads.rename(pid, tid, name, time, is_exec)

    def fork(self, pid: int, tid: int, parent_tid: int, time: int) -> None:
        if self.tables:
            self.tables.threads.fork(pid, tid, parent_tid, time)

    def switch(
        self,
        time: int,
        cpu: int,
        task: tuple[int, int],
        other: tuple[int, int] | None,
        is_out: bool,
        is_preempted: bool,
    ) -> None:
        if self.tables:
            self.has_handled = True
            self.tables.switch(time, cpu, task, other, is_out, is_preempted)
            return
        tasks = (*task, *(other or (-1, -1)))
        self.hook("context_switch", [time, cpu, *tasks, HOST, is_out, is_preempted, 0, -1])

    def hook(self, name: str, arguments: list[object]) -> None:
        # No `def` can spell stat__cpu-clock.
        spelled = name if name in self.names else identifier(name)
        self.has_handled |= self.call(spelled, *arguments)

    def system_calls(self, names: list[tuple[int, str]]) -> None:
        tcmd_machine.system_calls = dict(names)

    def end(self, was_interrupted: bool) -> None:
        self.call("trace_end")
        if was_interrupted:
            warn("interrupted, so the script has not seen every event")
        elif self.events and not self.has_handled:
            wanted = sorted({event.handler or "process_event" for event in self.events.values()})
            more = " and others" if len(wanted) > MOST_EVENTS_NAMED else ""
            listed = ", ".join(wanted[:MOST_EVENTS_NAMED])
            warn(f"the script handles none of the events\n  they would go to {listed}{more}")
        elif not self.has_handled:
            warn("the script got no events\n  the input has none, or none that passes the filters")


def identifier(name: str) -> str:
    return re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII)


def warn(text: str) -> None:
    sys.stdout.flush()
    print(f"warning: {text}", file=sys.stderr)
