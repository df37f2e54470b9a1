"""`perf_db_export_mode`: samples as rows that refer to each other by id.

A row is given once, before the first row that refers to it. Ids count from 1, and 0 is none.
"""

from __future__ import annotations

from collections import Counter
from typing import Callable, Hashable

from tcmd_memory import NO_DATA_SOURCE
from tcmd_samples import EventType, Fault, Function, Sample, Site, levels
from tcmd_threads import Comm, Thread, Threads

BRANCH, CALL, RETURN, CONDITIONAL, SYSTEM_CALL, ASYNC, INTERRUPT, ABORT, BEGIN, END = (
    1 << bit for bit in range(10)
)
VM_ENTRY, VM_EXIT = 1 << 11, 1 << 12
BRANCH_TYPES = {
    0: "no branch",
    BRANCH | CALL: "call",
    BRANCH | RETURN: "return",
    BRANCH | CONDITIONAL: "conditional jump",
    BRANCH: "unconditional jump",
    BRANCH | CALL | INTERRUPT: "software interrupt",
    BRANCH | RETURN | INTERRUPT: "return from interrupt",
    BRANCH | CALL | SYSTEM_CALL: "system call",
    BRANCH | RETURN | SYSTEM_CALL: "return from system call",
    BRANCH | ASYNC: "asynchronous branch",
    BRANCH | CALL | ASYNC | INTERRUPT: "hardware interrupt",
    BRANCH | ABORT: "transaction abort",
    BRANCH | BEGIN: "trace begin",
    BRANCH | END: "trace end",
    BRANCH | CALL | VM_ENTRY: "vm entry",
    BRANCH | CALL | VM_EXIT: "vm exit",
}


def signed(value: int) -> int:
    """Databases have no unsigned 64-bit integers."""
    return value - (1 << 64) if value >= 1 << 63 else value


class Tables:
    def __init__(
        self, call: Callable[..., object], sites: dict[int, Site], has_paths: bool
    ) -> None:
        self.call = call
        self.sites = sites
        self.has_paths = has_paths
        self.threads = Threads()
        self.build_ids: dict[str, str] = {}
        self.last_ids: Counter[str] = Counter()
        self.ids: dict[tuple[str, Hashable], int] = {}
        for flags, name in BRANCH_TYPES.items():
            call("branch_type_table", flags, name)
        for flags, name in BRANCH_TYPES.items():
            if flags not in (BRANCH, BRANCH | BEGIN, BRANCH | END):
                call("branch_type_table", flags | BEGIN, f"trace begin / {name}")
                call("branch_type_table", flags | END, f"{name} / trace end")

    def add(self, table: str, *values: object) -> int:
        self.last_ids[table] += 1
        row = [signed(value) if isinstance(value, int) else value for value in values]
        self.call(f"{table}_table", self.last_ids[table], *row)
        return self.last_ids[table]

    def add_once(self, table: str, key: Hashable, *values: object) -> int:
        if (table, key) not in self.ids:
            self.ids[table, key] = self.add(table, *values)
        return self.ids[table, key]

    def machine(self) -> int:
        return self.add_once("machine", None, -1, "")

    def sample(self, sample: Sample, event: EventType) -> None:
        evsel, machine = self.add_once("evsel", sample.event, event.name), self.machine()
        thread = self.threads.get(sample.pid, sample.tid)
        if not thread.comms and sample.comm != thread.unnamed.name:
            thread.comms.append(Comm(sample.comm))
        program = self.task(thread)
        dso, symbol, offset = self.hit(self.sites[sample.site])
        path = self.path(sample) if self.has_paths and sample.stack else 0
        rare = sample.inner.get
        target = self.target(Fault(*sample.inner["fault"])) if rare("fault") else (0, 0, 0)
        self.add(
            "sample",
            *(evsel, machine, thread.id, program, dso, symbol, offset),
            *(sample.ip, sample.time, sample.cpu),
            *(*target, rare("addr", 0)),
            *(sample.period, rare("weight", 0), rare("transaction", 0)),
            rare("datasrc", NO_DATA_SOURCE),
            # The branch's type, and the instructions, cycles and flags of a hardware trace.
            *(0, 0, path, 0, 0, 0),
            *(sample.id, rare("stream_id", -1), rare("ins_lat", 0)),
        )

    def hit(self, site: Site) -> tuple[int, int, int]:
        offset = site.offset - site.function.start if site.function else 0
        return (*self.place(site, site.function, site.offset), offset)

    def target(self, fault: Fault) -> tuple[int, int, int]:
        if fault.site is None:
            return self.hit(Site(fault.dso, "", fault.offset, None, [], []))
        return self.hit(self.sites[fault.site])

    def task(self, thread: Thread) -> int:
        """Adds a thread with its process and names. Gives the id of its program's name."""
        leader, program = None, 0
        if thread.pid != -1:
            leader = self.threads.get(thread.pid, thread.pid)
            if not leader.id:
                leader.id = self.thread(leader, self.last_ids["thread"] + 1)
            if not leader.program().id:
                self.add("comm_thread", self.comm(leader.program(), leader), leader.id)
            program = leader.program().id
        if not thread.id:
            thread.id = self.thread(thread, leader.id if leader else 0)
            if program:
                self.add("comm_thread", program, thread.id)
        self.comm(thread.current(), thread)
        return program

    def thread(self, thread: Thread, process: int) -> int:
        return self.add("thread", self.machine(), process, thread.pid, thread.tid)

    def comm(self, comm: Comm, thread: Thread) -> int:
        comm.id = comm.id or self.add("comm", comm.name, thread.id, comm.start, int(comm.is_exec))
        return comm.id

    def place(self, site: Site, function: Function | None, address: int) -> tuple[int, int]:
        """The ids of the object and the function. Each place without a name counts as one."""
        if not site.dso:
            return 0, 0
        names = (site.dso.rpartition("/")[2], site.dso, site.build_id)
        # A file's data comes without the build id that its code has.
        key = site.dso, site.build_id or self.build_ids.get(site.dso, "")
        self.build_ids[site.dso] = key[1]
        dso = self.add_once("dso", key, self.machine(), *names)
        function = function or Function(address, address, 0, "unknown")
        return dso, self.add_once("symbol", (dso, function), dso, *function)

    def path(self, sample: Sample) -> int:
        steps = []
        for address, number, _, lists_inlined in reversed(sample.stack):
            site = self.sites[number]
            for function in reversed(levels(site, lists_inlined)):
                steps.append((self.place(site, function, address)[1], address))
        path = self.add_once("call_path", None, 0, 0, 0)
        for symbol, address in steps:
            # All calls from one function share a row, which has no address.
            row = (path, symbol, 0 if symbol else address)
            path = self.add_once("call_path", row, *row)
        return path

    def switch(
        self,
        time: int,
        cpu: int,
        task: tuple[int, int],
        other: tuple[int, int] | None,
        is_out: bool,
        is_preempted: bool,
    ) -> None:
        machine = self.machine()
        sides, is_watched = [], False
        for ids in (task, other):
            thread = self.threads.by_tid.get(ids[1]) if ids else None
            if thread and thread.comms:
                program = self.task(thread)
                sides.append((thread.id, program))
                is_watched |= thread.tid != 0
            else:
                sides.append((0, 0))
        if is_watched:
            leaving, entering = sides if is_out else reversed(sides)
            flags = int(is_out) | int(is_preempted) << 1
            self.add("context_switch", machine, time, cpu, *leaving, *entering, flags)
