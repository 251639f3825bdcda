"""Prints the translation units that hold the named files, and leaves their compile commands in build/lint."""

import json
import re
import sys
from pathlib import Path

BUILD = Path("build")


def sources_of(unit: Path) -> set[Path]:
    is_unity = re.search(r"-unity\d+$", unit.stem)
    names = re.findall(r'#include ?[<"](.*)[>"]', unit.read_text()) if is_unity else [unit.name]
    return {(unit.parent / name).resolve() for name in names}


def main() -> None:
    unchecked = {Path(name).resolve() for name in sys.argv[1:]}
    chosen = {}
    for command in json.loads((BUILD / "compile_commands.json").read_text()):
        unit = Path(command["directory"], command["file"])
        # A file that is built for each MPI ABI is checked for the first one only.
        if unit.exists() and unchecked & sources_of(unit):
            unchecked -= sources_of(unit)
            chosen[unit] = command
    (BUILD / "lint").mkdir(exist_ok=True)
    (BUILD / "lint/compile_commands.json").write_text(json.dumps(list(chosen.values())))
    # Only now, since clang-tidy starts on the first line.
    for unit in chosen:
        print(unit)


if __name__ == "__main__":
    main()
