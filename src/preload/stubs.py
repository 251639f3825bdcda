"""Usage: stubs.py OUTPUT.c   Writes exports that know no ABI."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "pmpi"))
from calls import CALLS  # noqa: E402
from words import as_words  # noqa: E402


def stub(symbol: str, arguments: int, route: str) -> str:
    declared, passed = as_words(arguments)
    target = f"((int (*)({declared}))gpurun_target({route}))"
    return f"GPURUN_EXPORT int {symbol}({declared}) {{ return {target}({passed}); }}"


def main() -> None:
    lines = ['#include "preload/dispatch.h"', f"const int gpurun_call_count = {len(CALLS)};"]
    lines.append(f"struct gpurun_route gpurun_routes[{len(CALLS)}];")
    for index, call in enumerate(CALLS):
        lines.append(stub(call.symbol, len(call.arguments), f"{index}, GPURUN_PUBLIC"))
        lines.append(stub(f"P{call.symbol}", len(call.arguments), f"{index}, GPURUN_PROFILING"))
    lines += ["const char* const gpurun_call_names[] = {", *(f'    "P{call.symbol}",' for call in CALLS), "};"]
    Path(sys.argv[1]).write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
