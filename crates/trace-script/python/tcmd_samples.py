"""The parts of tcmd's messages, and the dictionaries that perf makes of a sample."""

from __future__ import annotations

from binascii import a2b_base64
from typing import Any, Dict, NamedTuple

from tcmd_memory import NO_DATA_SOURCE, describe_data_source

Dictionary = Dict[str, Any]

# Here perf gives the -1 of an id that is not known without its sign.
UNSIGNED = 0xFFFFFFFF


class EventType(NamedTuple):
    name: str
    attr: bytes
    # SYSTEM__EVENT for a tracepoint, and None for any other event.
    handler: str | None
    fields: list[str]


class Function(NamedTuple):
    start: int
    end: int
    binding: int
    name: str


class Site(NamedTuple):
    """A place in the code. `offset` is in the same terms as the function's start."""

    dso: str | None
    build_id: str
    offset: int
    function: Function | None
    inlined: list[str]
    # The file and line of each inlined function, and then of the real one.
    lines: list[tuple[str, int] | None]


class Fault(NamedTuple):
    """The mapping in which the address of a page fault lies, and its site if it is code."""

    dso: str
    start: int
    end: int
    offset: int
    site: int | None


class Sample(NamedTuple):
    event: int
    time: int
    cpu: int
    pid: int
    tid: int
    comm: str
    period: int
    ip: int
    site: int
    cpumode: int
    id: int
    mapping: list[int] | None
    raw: str
    # Innermost first: the address, the site, the distance from the site to the address, and
    # whether inlined functions are listed.
    stack: list[tuple[int, int, int, bool]]
    # The keys that most samples lack: those of the inner dictionary, and those of the outer.
    inner: Dictionary
    outer: Dictionary


def levels(site: Site, lists_inlined: bool) -> list[Function | None]:
    """The functions that a frame stands for, innermost first."""
    function = site.function
    if function is None or not lists_inlined:
        return [function]
    return [*(function._replace(name=name) for name in site.inlined), function]


def callchain(sample: Sample, sites: dict[int, Site]) -> list[Dictionary]:
    nodes = []
    for address, number, distance, lists_inlined in sample.stack:
        site = sites[number]
        for depth, function in enumerate(levels(site, lists_inlined)):
            node: Dictionary = {"ip": address}
            if function:
                start, end, binding, name = function
                node["sym"] = {"start": start, "end": end, "binding": binding, "name": name}
                node["sym_off"] = site.offset + distance - start
                source = site.lines[depth] if lists_inlined else None
                if source:
                    node["sym_srcline"] = f"{source[0].rpartition('/')[2]}:{source[1]}"
            if site.dso:
                node["dso"] = site.dso
            nodes.append(node)
    return nodes


def fault_keys(fault: Fault | None, sites: dict[int, Site]) -> Dictionary:
    found: Dictionary = {"addr_correlates_sym": True}
    if fault:
        code = None if fault.site is None else sites[fault.site]
        found.update(addr_dso=fault.dso, addr_dso_bid=code.build_id if code else "")
        found.update(addr_dso_map_start=fault.start, addr_dso_map_end=fault.end)
        if code and code.function:
            found.update(addr_symbol=code.function.name)
            found.update(addr_symoff=code.offset - code.function.start)
    return found


def numbers(sample: Sample, sites: dict[int, Site]) -> Dictionary:
    """What perf puts under the key `sample`."""
    source = sample.inner.get("datasrc", NO_DATA_SOURCE)
    found = {
        "id": sample.id,
        "stream_id": 2**64 - 1,
        "pid": sample.pid & UNSIGNED,
        "tid": sample.tid & UNSIGNED,
        "cpu": sample.cpu & UNSIGNED,
        "ip": sample.ip,
        "time": sample.time,
        "period": sample.period,
        "phys_addr": 0,
        "addr": 0,
        "values": [(0, 0, 0)],
        "weight": 0,
        "ins_lat": 0,
        "transaction": 0,
        "datasrc": source,
        "datasrc_decode": describe_data_source(source),
        "cpumode": sample.cpumode,
        **sample.inner,
    }
    if "fault" in found:
        fault = found.pop("fault")
        found.update(fault_keys(fault and Fault(*fault), sites))
    found["values"] = [(count[0], count[1], 0) for count in found["values"]]
    return found


def dictionary(
    sample: Sample, event: EventType, sites: dict[int, Site], nodes: list[Dictionary]
) -> Dictionary:
    site = sites[sample.site]
    found: Dictionary = {
        "ev_name": event.name,
        "attr": event.attr,
        "sample": numbers(sample, sites),
        "raw_buf": a2b_base64(sample.raw),
        "comm": sample.comm,
    }
    if site.dso:
        start, end = sample.mapping or (0, 0)
        found.update(dso=site.dso, dso_bid=site.build_id, dso_map_start=start, dso_map_end=end)
    if site.function:
        found.update(symbol=site.function.name, symoff=site.offset - site.function.start)
    found.update(callchain=nodes, brstack=[], brstacksym=[], iregs="", uregs="")
    found.update(sample.outer)
    return found
