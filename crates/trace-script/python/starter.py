"""Prints every event. Change the handlers to count, pair or filter instead.

Run it with `tcmd perf script -s FILE.py` or `tcmd report --script FILE.py`. perf runs it too.
"""

import os
import sys

sys.path.append(os.environ["PERF_EXEC_PATH"] + "/scripts/python/Perf-Trace-Util/lib/Perf/Trace")

# flag_str and symbol_str, and the hooks that give them their names.
from Core import *


def trace_begin():
    """Called before the first event. The script's arguments are in sys.argv."""


def trace_end():
    """Called after the last event."""


# HANDLERS


def trace_unhandled(event_name, context, fields, perf_sample_dict):
    """Called for a tracepoint that has no handler of its own."""
    own = {name: value for name, value in fields.items() if not name.startswith("common_")}
    show_event(perf_sample_dict, own)


def process_event(perf_sample_dict):
    """Called for a sample of any other event, such as cycles."""
    period = perf_sample_dict["sample"]["period"]
    show_event(perf_sample_dict, {"period": period, "symbol": perf_sample_dict.get("symbol")})


def show_event(event, fields):
    sample = event["sample"]
    seconds, nanoseconds = divmod(sample["time"], 10**9)
    cpu = "---" if sample["cpu"] == 2**32 - 1 else f"{sample['cpu']:03}"
    values = " ".join(f"{name}={value!r}" for name, value in fields.items())
    print(
        f"{event['comm']!r:>18} {sample['tid']:7} [{cpu}]",
        f"{seconds:5}.{nanoseconds:09}: {event['ev_name']}: {values}",
    )
    for frame in event["callchain"]:
        name = frame["sym"]["name"] if "sym" in frame else "[unknown]"
        print(f"\t{frame['ip']:16x} {name} ({frame.get('dso', '[unknown]')})")
