"""Runs the matrix of calls under gpurun and under a CUDA-aware MPI, and writes the times as CSV."""

import argparse
import csv
import re
import shlex
import signal
import sys
from itertools import product
from math import inf
from pathlib import Path

from cells import CALLS, COLLECTIVES, FUSED, MEMORIES, SIDES, SIZES, TARGET, Cell, microseconds

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from peer_runs import BUILD, WITH_UCC, environment, output_of

CALLS_OF_A_BRIEF_RUN = ["ring", "halo", "bcast", "alltoall", "allreduce", "put_fence"]


def chosen_cells(options: argparse.Namespace) -> list[Cell]:
    def is_brief(cell: Cell) -> bool:
        if cell.size == SIZES[-1]:
            return cell.memory == "malloc" and cell.call in ("ring", "bcast", "alltoall")
        return cell.memory in ("malloc", "pool") or cell.call in CALLS_OF_A_BRIEF_RUN

    cells = [Cell(call, memory, size) for call, size, memory in product(options.calls, options.sizes, options.memories)]
    # A window outlasts its calls, so it has no fresh memory.
    cells = [cell for cell in cells if cell.memory != "fresh" or not cell.call.startswith(("put", "get"))]
    return [cell for cell in cells if is_brief(cell) or not options.brief]


class Side:
    """One way to launch. A cell that has ended a job is not tried again."""

    def __init__(self, launch: list[str], calls: list[str]) -> None:
        self.launch = launch
        self.calls = calls
        self.failed: set[Cell] = set()

    def has_failed(self, cell: Cell) -> bool:
        """After three failures on one memory its call is given up there, and after failures on three, everywhere."""
        memories = [failed.memory for failed in self.failed if failed.call == cell.call]
        return cell in self.failed or memories.count(cell.memory) >= 3 or len(set(memories)) >= 3

    def measure(self, cells: list[Cell], ranks: int, env: dict[str, str]) -> dict[Cell, str]:
        cells = [cell for cell in cells if cell.call in self.calls]
        found: dict[str, str] = {}
        while left := [cell for cell in cells if str(cell) not in found and not self.has_failed(cell)]:
            command = [*self.launch, "-n", str(ranks), str(BUILD / "bench/buffers/matrix"), *map(str, left)]
            found |= re.findall(r"^(\w+:\w+:\d+) (\S+)$", output_of(command, env, 3600, may_fail=True), re.MULTILINE)
            if culprit := next((cell for cell in left if str(cell) not in found), None):
                print(f"{culprit} has failed", file=sys.stderr)
                if not found:
                    break
                self.failed.add(culprit)
        return {cell: found.get(str(cell), "failed") for cell in cells}


def measure(sides: dict[str, Side], cells: list[Cell], ranks: int, env: dict[str, str]) -> dict[str, dict[Cell, str]]:
    """A cell that misses the target is run twice more on the sides that decide it, and each side's median counts."""
    found = {name: side.measure(cells, ranks, env) for name, side in sides.items()}

    def best(cell: Cell, *names: str) -> float:
        return float(min(microseconds(found.get(name, {}).get(cell, "")) for name in names))

    missed = [cell for cell in cells if inf > best(cell, "gpurun") > TARGET * best(cell, "peer", "peer_ucc")]
    close = {name: [cell for cell in missed if best(cell, name) < 2 * best(cell, "gpurun")] for name in sides}
    for name in (name for name in sides if name != "own_share"):
        runs = [sides[name].measure(close[name], ranks, env | {"MATRIX_SLOW_REPEATS": "8"}) for _ in range(2)]
        for cell in close[name]:
            times = sorted((each[cell] for each in (found[name], *runs)), key=microseconds)
            # A failure of gpurun's must show.
            found[name][cell] = times[-1] if microseconds(times[-1]) == inf and name == "gpurun" else times[1]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", required=True, help="the CUDA-aware Open MPI's mpirun, with its options")
    parser.add_argument("--calls", nargs="+", choices=CALLS, default=CALLS)
    parser.add_argument("--memories", nargs="+", choices=MEMORIES, default=MEMORIES)
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES, help="a rank's whole buffer, in bytes")
    parser.add_argument("--ranks", type=int, nargs="+", default=[2, 4, 8])
    parser.add_argument("--mps", nargs="+", choices=["yes", "no"], default=["yes", "no"])
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=SIDES)
    parser.add_argument("--brief", action="store_true", help="all calls on two kinds of memory, and six on the rest")
    options = parser.parse_args()
    # So that the MPS daemon is stopped at a batch job's time limit too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    gpurun = [str(BUILD / "launcher/gpurun"), "--quiet", "--buffers=staged"]
    peer = ["env", "MATRIX_IS_PEER=1", *shlex.split(options.peer)]
    sides = {
        "gpurun": Side(gpurun, CALLS),
        "own_share": Side(["env", "GPURUN_BUFFERS_OWN_SHARE=true", *gpurun], FUSED),
        "peer": Side(peer, CALLS),
        "peer_ucc": Side([*peer, *WITH_UCC], COLLECTIVES),
    }
    cells = chosen_cells(options)
    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(["mps", "ranks", *Cell._fields, *options.sides])
    for mps in options.mps:
        with environment(mps == "yes") as env:
            for ranks in options.ranks:
                found = measure({name: sides[name] for name in options.sides}, cells, ranks, env).values()
                table.writerows([mps, ranks, *cell, *(times.get(cell, "") for times in found)] for cell in cells)
                sys.stdout.flush()


if __name__ == "__main__":
    main()
