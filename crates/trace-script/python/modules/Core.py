"""Names for the values of events' fields, and small containers, under perf's names for them."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

# Scripts count on getting defaultdict with the rest.
__all__ = [
    "EventHeaders",
    "autodict",
    "defaultdict",
    "define_flag_field",
    "define_flag_value",
    "define_symbolic_field",
    "define_symbolic_value",
    "flag_fields",
    "flag_str",
    "symbol_str",
    "symbolic_fields",
    "taskState",
    "trace_flag_str",
    "trace_flags",
]


def autodict() -> defaultdict[Any, Any]:
    """A dictionary in which a missing key gives another of its kind."""
    return defaultdict(autodict)


# By event and field: "values", and for flags also "delim".
flag_fields = autodict()
symbolic_fields = autodict()

trace_flags = {
    0: "NONE",
    1: "IRQS_OFF",
    2: "IRQS_NOSUPPORT",
    4: "NEED_RESCHED",
    8: "HARDIRQ",
    16: "SOFTIRQ",
}


def define_flag_field(event_name: str, field_name: str, delim: str) -> None:
    flag_fields[event_name][field_name].update(delim=delim)


def define_flag_value(event_name: str, field_name: str, value: int, field_str: str) -> None:
    flag_fields[event_name][field_name]["values"].update({value: field_str})


def define_symbolic_field(event_name: str, field_name: str) -> None:
    symbolic_fields[event_name].setdefault(field_name, autodict())


def define_symbolic_value(event_name: str, field_name: str, value: int, field_str: str) -> None:
    symbolic_fields[event_name][field_name]["values"].update({value: field_str})


def _join_flags(names: dict[int, str], value: int, separator: str) -> str:
    if value == 0:
        return names.get(0, "")
    found = []
    for mask, name in sorted(names.items()):
        if mask != 0 and value & mask == mask:
            found.append(name)
            value ^= mask
    return separator.join(found)


def flag_str(event_name: str, field_name: str, value: int) -> str:
    """The flags that are set, as the event's `__print_flags` names them."""
    field = flag_fields[event_name][field_name]
    delimiter = field.get("delim")
    return _join_flags(field.get("values", {}), value, f" {delimiter} " if delimiter else "")


def symbol_str(event_name: str, field_name: str, value: int) -> str:
    """The value as the event's `__print_symbolic` names it; empty if it does not."""
    names: dict[int, str] = symbolic_fields[event_name][field_name].get("values", {})
    return names.get(value, "")


def trace_flag_str(value: int) -> str:
    """Names the bits of `common_flags`."""
    return _join_flags(trace_flags, value, " | ")


def taskState(state: int) -> str:
    return {0: "R", 1: "S", 2: "D", 64: "DEAD"}.get(state, "Unknown")


class EventHeaders:
    """Holds the arguments that every tracepoint's handler gets."""

    def __init__(
        self,
        common_cpu: int,
        common_secs: int,
        common_nsecs: int,
        common_pid: int,
        common_comm: str,
        common_callchain: list[Any],
    ) -> None:
        self.cpu, self.secs, self.nsecs = common_cpu, common_secs, common_nsecs
        self.pid, self.comm, self.callchain = common_pid, common_comm, common_callchain

    def ts(self) -> int:
        return self.secs * 1_000_000_000 + self.nsecs

    def ts_format(self) -> str:
        return f"{self.secs}.{self.nsecs // 1000:06}"
