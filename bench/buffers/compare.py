"""Runs the same benchmark programs under gpurun and under a CUDA-aware MPI, and writes a table and a plot."""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from figures import Times, write_plot, write_table

BUILD = Path(__file__).resolve().parents[2] / "build"
WITH_UCC = ["--mca", "coll_ucc_enable", "1", "--mca", "coll_ucc_priority", "100"]
COLLECTIVES = ["allreduce", "bcast", "alltoall"]


@contextmanager
def environment(mps: bool) -> Iterator[dict[str, str]]:
    """Both sides share one private MPS daemon, or have none."""
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"CUDA_MPS_PIPE_DIRECTORY": folder, "CUDA_MPS_LOG_DIRECTORY": folder}
        if mps:
            subprocess.run(["nvidia-cuda-mps-control", "-d"], env=env, check=True)
        try:
            yield env
        finally:
            if mps:
                subprocess.run(["nvidia-cuda-mps-control"], input="quit\n", text=True, env=env, check=True)


def output_of(command: list[str], env: dict[str, str]) -> str:
    print(shlex.join(command), file=sys.stderr, flush=True)
    return subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=True, timeout=600).stdout


def transfer_times(launch: list[str], arguments: list[str], env: dict[str, str]) -> Iterator[tuple[str, int, float]]:
    lines = output_of([*launch, str(BUILD / "bench/buffers/transfers"), *arguments], env)
    for work, size, time in re.findall(r"^([a-z]+) (\d+) ([\d.]+)$", lines, re.MULTILINE):
        yield work, int(size), float(time)
    solver = output_of([*launch, str(BUILD / "examples/heat/heat"), "2048", "500"], env)
    yield "solver", 2048 * 8, float(re.findall(r"([\d.]+) us a step", solver)[0])


def measure_transfers(peer: list[str], rank_counts: list[int], largest: str) -> Times:
    times: Times = {}
    for mps in (False, True):
        with environment(mps) as env:
            for ranks in rank_counts:
                count = ["-n", str(ranks)]
                for side, launch, works in (
                    ("gpurun", [str(BUILD / "launcher/gpurun"), "--quiet", "--buffers=staged", *count], []),
                    ("peer", [*peer, *count], []),
                    ("peer", [*peer, *WITH_UCC, *count], COLLECTIVES),
                ):
                    for work, size, time in transfer_times(launch, [largest, *works], env):
                        key = (work, size, ranks, mps, side)
                        times[key] = min(time, times.get(key, time))
    return times


def measure_host_calls() -> dict[tuple[str, bool], tuple[float, float]]:
    """Nanoseconds a call without and with the preloaded library: the median of five runs each, taken in turns."""
    times = {}
    for cuda in (False, True):
        runs: dict[tuple[str, bool], list[float]] = {}
        for preload in (False, True) * 5:
            launch = [str(BUILD / "launcher/gpurun"), "--quiet", "-n", "2", *([] if preload else ["--no-preload"])]
            lines = output_of([*launch, str(BUILD / "bench/buffers/host-calls"), *["cuda"] * cuda], dict(os.environ))
            for work, time in map(str.split, lines.splitlines()):
                runs.setdefault((work, preload), []).append(float(time))
        for work, _ in runs:
            times[work, cuda] = (sorted(runs[work, False])[2], sorted(runs[work, True])[2])
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", required=True, help="the CUDA-aware Open MPI's mpirun, with its options")
    parser.add_argument("--ranks", type=int, nargs="+", default=[2, 4])
    parser.add_argument("--largest", default=str(256 << 20), help="the largest message, in bytes")
    parser.add_argument("--output", type=Path, default=Path(), help="the folder for the table and the plot")
    options = parser.parse_args()
    times = measure_transfers(shlex.split(options.peer), options.ranks, options.largest)
    (options.output / "performance.json").write_text(json.dumps([[*key, time] for key, time in times.items()]))
    write_plot(times, options.output / "performance.svg")
    write_table(times, measure_host_calls(), options.output / "performance.md")


if __name__ == "__main__":
    main()
