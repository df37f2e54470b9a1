"""Runs a program's `run` in an emulator, and prints what each load and store truly touched.

A line is an instruction's address, whether it touched a struct, and each TYPE+OFFSET that was true
every time that it ran. The layouts come from llvm-dwarfdump.
"""

import bisect
import functools
import re
import struct
import subprocess
import sys
from pathlib import Path

import unicorn
from unicorn import arm64_const as a64
from unicorn import arm_const as a32
from unicorn import x86_const as x86

PROGRAM = sys.argv[1]
STACK, RETURN = 0x7000_0000, 0x6000_0000
RECORDS = ("structure_type", "class_type", "union_type")
ALIASES = ("typedef", "const_type", "volatile_type", "restrict_type", "atomic_type")


def output(*command):
    return subprocess.run(
        [*command, PROGRAM], check=True, capture_output=True, text=True
    ).stdout


class Entry(dict):
    __hash__ = object.__hash__
    __eq__ = object.__eq__

    def number(self, name, default=None):
        found = re.search(r"0x[0-9a-f]+|\d+", self.get(name, ""))
        return int(found[0], 0) if found else default

    def follow(self, name="type"):
        return entries.get(self.number(name))

    def name(self):
        return self.get("name", "").strip('"')


entries, parents = {}, []
for line in output("llvm-dwarfdump", "--debug-info").splitlines():
    if found := re.match(r"0x([0-9a-f]+):( +)DW_TAG_(\w+)", line):
        entry = entries[int(found[1], 16)] = Entry(tag=found[3], children=[])
        del parents[len(found[2]) // 2 :]
        if parents:
            parents[-1]["children"].append(entry)
        parents.append(entry)
    elif found := re.match(r" +DW_AT_(\w+)\t\((.*?)\)?$", line):
        entry[found[1]] = found[2]


def resolved(kind):
    """The type behind typedefs and qualifiers, and all its names."""
    names = []
    while kind["tag"] in ALIASES:
        names, kind = names + [kind.name()], kind.follow()
    return kind, [name for name in names + [kind.name()] if name]


def size(kind):
    kind, _ = resolved(kind)
    if kind["tag"] != "array_type":
        return kind.number("byte_size", word)
    total = size(kind.follow())
    for bounds in kind["children"]:
        total *= bounds.number("count", bounds.number("upper_bound", -1) + 1)
    return total


def members(record):
    for child in record["children"]:
        if child["tag"] in ("variant_part", "variant"):
            yield from members(child)
        elif child["tag"] in ("member", "inheritance") and "declaration" not in child:
            yield child


@functools.cache
def truths(kind, offset):
    """Each (name, offset) that is true of a byte, and its offsets with array indices set to 0."""
    kind, names = resolved(kind)
    if kind["tag"] == "array_type":
        return truths(kind.follow(), offset % size(kind.follow()))
    if kind["tag"] not in RECORDS:
        is_pointer = kind["tag"].endswith(("pointer_type", "reference_type"))
        return {(name, offset) for name in (["*"] if is_pointer else names)}, {offset}
    inside, offsets, names = set(), set(), names or ["(unnamed)"]
    if kind.name().startswith("__aligned_membuf<"):
        content = next(
            it for it in kind["children"] if it["tag"] == "template_type_parameter"
        )
        inside |= truths(content.follow(), offset)[0]
    for member in members(kind):
        start = member.number(
            "data_member_location", member.number("data_bit_offset", 0) // 8
        )
        length = size(member.follow())
        is_flexible = (
            length == 0 and resolved(member.follow())[0]["tag"] == "array_type"
        )
        if start <= offset and (offset < start + length or is_flexible):
            more, inner = truths(member.follow(), offset - start)
            inside |= more
            offsets |= {start + at for at in inner}
    offsets = offsets or {offset}
    return inside | {(name, at) for name in names for at in offsets | {offset}}, offsets


def element(kind):
    while resolved(kind)[0]["tag"] == "array_type":
        kind = resolved(kind)[0].follow()
    return kind


image = Path(PROGRAM).read_bytes()
word = 4 * image[4]
architecture, mode, stack_pointer, link, arguments = {
    62: (
        unicorn.UC_ARCH_X86,
        unicorn.UC_MODE_64,
        x86.UC_X86_REG_RSP,
        None,
        [x86.UC_X86_REG_RDI, x86.UC_X86_REG_RSI, x86.UC_X86_REG_RDX],
    ),
    183: (
        unicorn.UC_ARCH_ARM64,
        0,
        a64.UC_ARM64_REG_SP,
        a64.UC_ARM64_REG_LR,
        [a64.UC_ARM64_REG_X0, a64.UC_ARM64_REG_X1, a64.UC_ARM64_REG_X2],
    ),
    40: (
        unicorn.UC_ARCH_ARM,
        0,
        a32.UC_ARM_REG_SP,
        a32.UC_ARM_REG_LR,
        [a32.UC_ARM_REG_R0, a32.UC_ARM_REG_R1, a32.UC_ARM_REG_R2],
    ),
}[image[18]]
machine = unicorn.Uc(architecture, mode)
for start, length in (0, 16 << 20), (STACK - (1 << 20), 1 << 20), (RETURN, 4096):
    machine.mem_map(start, length)
for fields in re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+)", output("readelf", "-lW")):
    offset, address, length = (int(field, 16) for field in fields)
    machine.mem_write(address, image[offset : offset + length])
for place, target in re.findall(
    r"^(\w+) .*_RELATIVE +(\w+)$", output("readelf", "-rW"), re.MULTILINE
):
    machine.mem_write(int(place, 16), struct.pack("<Q", int(target, 16)))
functions = re.findall(
    r": (\w+) +\w+ FUNC .* (\S+)$", output("readelf", "-sW"), re.MULTILINE
)
symbols = {name: int(address, 16) for address, name in functions}

# Objects are (start, end, type of an element).
variables, on_stack, lasting, accesses = {}, {}, [], set()
for entry in entries.values():
    if entry["tag"] == "variable" and re.fullmatch(
        r"DW_OP_addr \w+", entry.get("location", "")
    ):
        kind = (
            entry.follow("specification") or entry.follow("abstract_origin") or entry
        ).follow()
        kind, start = entry.follow() or kind, entry.number("location")
        if start and kind:
            variables[start] = kind
            lasting.append((start, start + size(kind), element(kind)))
current, latest, thumb = None, None, int(architecture == unicorn.UC_ARCH_ARM)


def on_instruction(machine, address, length, _):
    global current, latest
    # Each round of x86's `rep` comes here again.
    current, latest = None if address == latest else address, address
    if address == symbols["declare"] & ~thumb:
        start, count, marker = map(machine.reg_read, arguments)
        kind = resolved(variables[marker])[0].follow()
        declared = (start, start + count * size(kind), kind)
        if start > RETURN:
            on_stack[start] = declared
        else:
            lasting.append(declared)
    elif address == symbols["forget"] & ~thumb:
        del on_stack[machine.reg_read(arguments[0])]


def on_access(machine, kind, address, length, value, _):
    """Only an instruction's first access counts."""
    global current
    if current is not None:
        around = [it for it in on_stack.values() if it[0] <= address < it[1]]
        accesses.add((current, address, around[0] if around else None))
    current = None


machine.hook_add(unicorn.UC_HOOK_CODE, on_instruction)
machine.hook_add(unicorn.UC_HOOK_MEM_READ | unicorn.UC_HOOK_MEM_WRITE, on_access)
machine.reg_write(stack_pointer, STACK - (256 if link else 264))
if link:
    machine.reg_write(link, RETURN)
else:
    machine.mem_write(STACK - 264, struct.pack("<Q", RETURN))
if architecture == unicorn.UC_ARCH_ARM:
    machine.reg_write(a32.UC_ARM_REG_C1_C0_2, 0xF << 20)
    machine.reg_write(a32.UC_ARM_REG_FPEXC, 1 << 30)
machine.emu_start(symbols["run"], RETURN, count=5_000_000)
assert not on_stack, "the program did not reach its end"

lasting.sort(key=lambda it: it[0])
starts, sites = [it[0] for it in lasting], {}
for site, address, around in accesses:
    start, end, kind = around or lasting[bisect.bisect(starts, address) - 1]
    last = list(members(resolved(kind)[0]))[-1:]
    runs_on = any(size(it.follow()) == 0 and "[]" in it["type"] for it in last)
    if start <= address < end + (64 if runs_on else 0):
        true, _ = truths(
            kind, address - start if runs_on else (address - start) % size(kind)
        )
        was_struct, before = sites.get(site, (False, true))
        sites[site] = was_struct or resolved(kind)[0]["tag"] in RECORDS, before & true
for site, (is_struct, true) in sorted(sites.items()):
    print(
        f"{site:x}",
        int(is_struct),
        *(f"{name}+{offset}" for name, offset in sorted(true)),
        sep="\t",
    )
