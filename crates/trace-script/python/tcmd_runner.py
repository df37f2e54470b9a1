"""Loads a script as `__main__`, hands it tcmd's messages, and turns its end into a status."""

from __future__ import annotations

import json
import os
import select
import signal
import sys
import traceback
from types import FrameType, ModuleType
from typing import Any, Iterable

import perf_trace_context
from tcmd_hooks import Hooks


class Interrupt:
    """The first Ctrl-C ends the events, so that `trace_end` still runs. The second ends all."""

    def __init__(self) -> None:
        self.has_come = False
        if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
            signal.signal(signal.SIGINT, self.note)

    def note(self, number: int, frame: FrameType | None) -> None:
        self.has_come = True
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def run(arguments: list[str], messages: Iterable[str]) -> None:
    try:
        interrupt = Interrupt()
        hooks = Hooks(load(arguments))
        if not deliver(messages, hooks, interrupt):
            sys.exit(1)
        sys.stdout.flush()
    except Exception as error:
        if isinstance(error, BrokenPipeError) and stdout_is_closed():
            # Python would complain of it again as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            return
        show(error)
        sys.exit(1)


def load(arguments: list[str]) -> dict[str, Any]:
    path = arguments[0]
    sys.argv[:] = arguments
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    script = ModuleType("__main__")
    script.__file__ = path
    sys.modules["__main__"] = script
    with open(path, "rb") as source:
        code = compile(source.read(), path, "exec", dont_inherit=True)
    names = vars(script)
    exec(code, names)
    names["perf_script_context"] = perf_trace_context.perf_script_context
    return names


def deliver(messages: Iterable[str], hooks: Hooks, interrupt: Interrupt) -> bool:
    """False if tcmd went away before the end. A summary would then pass for a whole one."""
    parse = json.JSONDecoder().raw_decode
    for line in messages:
        if not line.endswith("\n"):
            break
        message = parse(line)[0]
        if interrupt.has_come or "end" in message:
            hooks.end(was_interrupted=interrupt.has_come or message["end"])
            return True
        for kind, values in message.items():
            getattr(hooks, kind)(*values)
    return False


def stdout_is_closed() -> bool:
    poll = select.poll()
    poll.register(1, select.POLLERR)
    return bool(poll.poll(0))


def show(error: Exception) -> None:
    """Prints the traceback from the script's first frame on."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith("tcmd:"):
        frames = frames.tb_next
    try:
        sys.stdout.flush()
    finally:
        traceback.print_exception(type(error), error, frames)
