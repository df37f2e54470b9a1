"""What a handler can ask about the current event, by passing its `context`."""

from __future__ import annotations

import linecache

from tcmd_samples import Site

__all__ = [
    "common_flags",
    "common_lock_depth",
    "common_pc",
    "perf_sample_insn",
    "perf_sample_srccode",
    "perf_sample_srcline",
    "perf_script_context",
    "perf_set_itrace_options",
]


class Context:
    def __init__(self) -> None:
        self.site: Site | None = None
        # The latest tracepoint's pid, flags and preemption count.
        self.common = [-1, -1, -1]


perf_script_context = Context()


def common_flags(context: Context) -> int:
    return context.common[1]


def common_pc(context: Context) -> int:
    return context.common[2]


def common_lock_depth(context: Context) -> int:
    """Events lost this field with the big kernel lock, in Linux 2.6.39."""
    return 0


def perf_sample_srcline(context: Context) -> tuple[str | None, int]:
    source = context.site.lines[0] if context.site and context.site.lines else None
    return (source[0], source[1]) if source else (None, 0)


def perf_sample_srccode(context: Context) -> tuple[str | None, int, str | None]:
    file, line = perf_sample_srcline(context)
    text = linecache.getline(file, line) if file else ""
    return file, line, text.rstrip("\n") if text else None


def perf_sample_insn(context: Context) -> bytes | None:
    raise NotImplementedError("tcmd gives scripts no instructions; `tcmd perf annotate` shows them")


def perf_set_itrace_options(context: Context, options: str) -> int:
    """-1 says that the options were not taken: tcmd decodes no hardware trace."""
    return -1
