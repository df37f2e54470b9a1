"""The parts of tcmd's messages, and the dictionaries that perf makes of a sample."""

from __future__ import annotations

from binascii import a2b_base64
from typing import Any, Dict, NamedTuple

from tcmd_memory import NO_DATA_SOURCE, describe_data_source

Dictionary = Dict[str, Any]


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
    file: str | None
    line: int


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
                if lists_inlined and site.file and depth == 0:
                    node["sym_srcline"] = f"{site.file.rpartition('/')[2]}:{site.line}"
            if site.dso:
                node["dso"] = site.dso
            nodes.append(node)
    return nodes


def numbers(sample: Sample) -> Dictionary:
    """What perf puts under the key `sample`."""
    source = sample.inner.get("datasrc", NO_DATA_SOURCE)
    found = {
        "id": sample.id,
        "stream_id": 2**64 - 1,
        "pid": sample.pid,
        "tid": sample.tid,
        "cpu": sample.cpu,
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
    found["values"] = [(count[0], count[1], 0) for count in found["values"]]
    return found


def dictionary(sample: Sample, event: EventType, site: Site, nodes: list[Dictionary]) -> Dictionary:
    found: Dictionary = {
        "ev_name": event.name,
        "attr": event.attr,
        "sample": numbers(sample),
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
