"""Puts `union perf_mem_data_src` into the words that scripts look for in `datasrc_decode`."""

from __future__ import annotations

from functools import lru_cache

# Every part says that it is not available.
NO_DATA_SOURCE = 0x1E05080021

OPERATIONS = ["N/A", "LOAD", "STORE", "PFETCH", "EXEC"]
LEVEL_BITS = [
    *["L1", "LFB/MAB", "L2", "L3", "Local RAM", "Remote RAM (1 hop)", "Remote RAM (2 hops)"],
    *["Remote Cache (1 hop)", "Remote Cache (2 hops)", "I/O", "Uncached"],
]
LEVEL_NUMBERS = [
    *["", "L1", "L2", "L3", "L4", "L2 MHB", "Memory-side Cache", "Unknown level 7", "Uncached"],
    *["CXL", "I/O", "Any cache", "LFB/MAB", "RAM", "PMEM"],
]
HOPS = {1: "core, same node ", 2: "node, same socket ", 3: "socket, same board ", 4: "board "}
SNOOPS = ["N/A", "None", "Hit", "Miss", "HitM", "Fwd", "Peer"]
TLB_BITS = ["N/A", "", "", "L1", "L2", "Walker", "Fault"]


def set_in(bits: int, names: list[str]) -> list[str]:
    return [name for bit, name in enumerate(names) if name and bits >> bit & 1]


def describe_level(source: int) -> str:
    outcome = [*set_in(source >> 6, ["hit", "miss"]), ""][0]
    number = source >> 33 & 15
    if number in (0, 15):
        levels = " or ".join(set_in(source >> 8, LEVEL_BITS))
        return f"{levels} {outcome}" if levels else "N/A"
    remote = "Remote " if source >> 37 & 1 else ""
    return f"{remote}{HOPS.get(source >> 43 & 7, '')}{LEVEL_NUMBERS[number]} {outcome}"


@lru_cache(maxsize=1024)
def describe_data_source(source: int) -> str:
    snoops = source >> 19 & 31 | (source >> 38 & 3) << 5
    tlb = " or ".join(set_in(source >> 26, TLB_BITS)) or "N/A"
    blocks = set_in(source >> 40, ["N/A", "Data", "Addr"]) or ["N/A"]
    parts = {
        "OP": [*set_in(source, OPERATIONS), "No"][0],
        "LVL": describe_level(source),
        "SNP": " or ".join(set_in(snoops, SNOOPS)) or "N/A",
        "TLB": " ".join([tlb, *set_in(source >> 27, ["hit", "miss"])]),
        "LCK": [*set_in(source >> 24, ["N/A", "Yes"]), "No"][0],
        "BLK": " " + ("N/A" if "N/A" in blocks else " ".join(blocks)),
    }
    return "".join(f"|{name} {text}" for name, text in parts.items())
