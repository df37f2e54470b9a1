"""Samples as objects, with the registers of Intel's PEBS records, under perf's names for them."""

from __future__ import annotations

import struct

__all__ = [
    "EVTYPE_GENERIC",
    "EVTYPE_IBS",
    "EVTYPE_PEBS",
    "EVTYPE_PEBS_LL",
    "PebsEvent",
    "PebsNHM",
    "PerfEvent",
    "create_event",
    "struct",
]

EVTYPE_GENERIC, EVTYPE_PEBS, EVTYPE_PEBS_LL, EVTYPE_IBS = range(4)

# The sizes of a PEBS record, without and with Nehalem's load latency.
_PEBS_SIZE, _LOAD_LATENCY_SIZE = 144, 176


class PerfEvent:
    event_num = 0

    def __init__(
        self,
        name: str,
        comm: str,
        dso: str,
        symbol: str,
        raw_buf: bytes,
        ev_type: int = EVTYPE_GENERIC,
    ) -> None:
        PerfEvent.event_num += 1
        self.name, self.comm, self.dso, self.symbol = name, comm, dso, symbol
        self.raw_buf, self.ev_type = raw_buf, ev_type

    def show(self) -> None:
        print(
            f"PMU event: name={self.name:>12}, symbol={self.symbol:>24},"
            f" comm={self.comm:>8}, dso={self.dso:>12}"
        )


class PebsEvent(PerfEvent):
    pebs_num = 0

    def __init__(
        self,
        name: str,
        comm: str,
        dso: str,
        symbol: str,
        raw_buf: bytes,
        ev_type: int = EVTYPE_PEBS,
    ) -> None:
        super().__init__(name, comm, dso, symbol, raw_buf, ev_type)
        PebsEvent.pebs_num += 1
        registers = ["flags", "ip", "ax", "bx", "cx", "dx", "si", "di", "bp", "sp"]
        vars(self).update(zip(registers, struct.unpack_from("10Q", raw_buf)))


class PebsNHM(PebsEvent):
    pebs_nhm_num = 0

    def __init__(
        self,
        name: str,
        comm: str,
        dso: str,
        symbol: str,
        raw_buf: bytes,
        ev_type: int = EVTYPE_PEBS_LL,
    ) -> None:
        super().__init__(name, comm, dso, symbol, raw_buf, ev_type)
        PebsNHM.pebs_nhm_num += 1
        self.status, self.dla, self.dse, self.lat = struct.unpack_from("4Q", raw_buf, _PEBS_SIZE)


def create_event(name: str, comm: str, dso: str, symbol: str, raw_buf: bytes) -> PerfEvent:
    """Only its size tells what the raw data is."""
    kind = {_PEBS_SIZE: PebsEvent, _LOAD_LATENCY_SIZE: PebsNHM}.get(len(raw_buf), PerfEvent)
    return kind(name, comm, dso, symbol, raw_buf)
