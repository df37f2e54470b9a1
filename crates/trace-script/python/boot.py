"""What `python3 -c` runs: makes tcmd's modules importable from memory, and starts the runner."""

import sys

if sys.version_info < (3, 7):  # noqa: UP036
    sys.exit("error: scripts need Python 3.7 or later\n  put such a python3 first on the PATH")

# -c puts the current folder first, where any json.py would be taken for Python's.
sys.path[:] = [folder for folder in sys.path if folder]

import json
import os
from importlib.abc import InspectLoader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import CodeType


class Embedded(MetaPathFinder, InspectLoader):
    def __init__(self, sources: "dict[str, str]") -> None:
        self.sources = sources

    def find_spec(self, name: str, path: object, target: object = None) -> "ModuleSpec | None":
        return ModuleSpec(name, self) if name in self.sources else None

    def get_source(self, name: str) -> str:
        return self.sources[name]

    def get_code(self, name: str) -> CodeType:
        return compile(self.sources[name], f"tcmd:{name}.py", "exec", dont_inherit=True)


def main() -> None:
    descriptor = int(sys.argv[1])
    os.set_inheritable(descriptor, False)
    with open(descriptor, encoding="utf-8", newline="\n") as messages:
        # Last, so that a script's own Util or Core comes first, as under perf.
        sys.meta_path.append(Embedded(json.loads(messages.readline())))
        from tcmd_runner import run

        run(sys.argv[2:], messages)


main()
