"""Arithmetic on times, and the names of system calls and errors, under perf's names for them."""

from __future__ import annotations

import errno
import os
from typing import Any

import tcmd_machine

# Scripts count on getting errno and os with the rest.
__all__ = [
    "FUTEX_CLOCK_REALTIME",
    "FUTEX_CMD_MASK",
    "FUTEX_PRIVATE_FLAG",
    "FUTEX_WAIT",
    "FUTEX_WAKE",
    "NSECS_PER_SEC",
    "add_stats",
    "avg",
    "clear_term",
    "errno",
    "nsecs",
    "nsecs_nsecs",
    "nsecs_secs",
    "nsecs_str",
    "os",
    "strerror",
    "syscall_name",
]

# From the kernel's linux/futex.h.
FUTEX_WAIT, FUTEX_WAKE = 0, 1
FUTEX_PRIVATE_FLAG, FUTEX_CLOCK_REALTIME = 1 << 7, 1 << 8
FUTEX_CMD_MASK = ~(FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME)

NSECS_PER_SEC = 10**9


def avg(total: float, n: float) -> float:
    return total / n


def nsecs(secs: int, nsecs: int) -> int:
    return nsecs + secs * NSECS_PER_SEC


def nsecs_secs(nsecs: int) -> float:
    return nsecs / NSECS_PER_SEC


def nsecs_nsecs(nsecs: int) -> int:
    return nsecs % NSECS_PER_SEC


def nsecs_str(nsecs: int) -> tuple[str]:
    """Seconds with nine decimals. perf wraps the text in a tuple, and scripts may unwrap it."""
    seconds, rest = divmod(int(nsecs), NSECS_PER_SEC)
    return (f"{seconds:5}.{rest:09}",)


def add_stats(dict: dict[Any, tuple[float, float, float, int]], key: object, value: float) -> None:
    """Keeps the least, the greatest, an average and the count of a key's values.

    As in perf, the average is no mean: the latest value counts for half of it.
    """
    if key in dict:
        least, greatest, average, count = dict[key]
        dict[key] = min(least, value), max(greatest, value), (average + value) / 2, count + 1
    else:
        dict[key] = value, value, value, 1


def clear_term() -> None:
    print("\033[H\033[2J")


def syscall_name(id: int) -> str:
    """The name on the recorded machine, or else the number."""
    return tcmd_machine.system_calls.get(id, str(id))


def strerror(nr: int) -> str:
    return errno.errorcode.get(abs(nr), f"Unknown {nr} errno")
