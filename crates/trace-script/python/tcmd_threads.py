"""The recorded threads and the names that they have had, as the database tables see them."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass
class Comm:
    name: str
    start: int = 0
    is_exec: bool = False
    id: int = 0


@dataclass
class Thread:
    pid: int
    tid: int
    # Oldest first. It is empty for a thread whose name was never recorded.
    comms: list[Comm] = field(default_factory=list)
    id: int = 0

    def __post_init__(self) -> None:
        self.unnamed = Comm(f":{self.tid}")

    def current(self) -> Comm:
        return self.comms[-1] if self.comms else self.unnamed

    def program(self) -> Comm:
        """The name that the process got when it last started a program."""
        for comm in reversed(self.comms):
            if comm.is_exec:
                return comm
        # A process that ran before the recording is made up as a fork, with its parent's name.
        if len(self.comms) > 1 and self.comms[0].start == 0:
            return self.comms[1]
        return self.comms[0] if self.comms else self.unnamed


class Threads:
    def __init__(self) -> None:
        self.by_tid = {0: Thread(0, 0, [Comm("swapper")])}

    def get(self, pid: int, tid: int) -> Thread:
        if tid not in self.by_tid:
            self.by_tid[tid] = Thread(pid, tid)
        return self.by_tid[tid]

    def rename(self, pid: int, tid: int, name: str, time: int, is_exec: bool) -> None:
        self.get(pid, tid).comms.append(Comm(name, time, is_exec))

    def fork(self, pid: int, tid: int, parent_tid: int, time: int) -> None:
        parent = self.by_tid.get(parent_tid)
        comms = [Comm(parent.current().name, time)] if parent and parent.comms else []
        self.by_tid[tid] = Thread(pid, tid, comms)
