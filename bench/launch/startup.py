#!/usr/bin/env python3
"""Times `gpurun -n 2 hello` against the bare launcher, and one rank's start-up against the size of its job."""

import argparse
import os
import random
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

TARGET = 1.15
NODE_COUNTS = (1, 16, 1024, 16384)


@dataclass
class Case:
    words: list[str]
    output: str
    env: dict[str, str] = field(default_factory=dict)


def medians(cases: list[Case], runs: int) -> list[float]:
    """In milliseconds. The cases take turns in random order, so that other load on the machine hits them alike."""
    base = os.environ | {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    times: list[list[float]] = [[] for _ in cases]
    for _ in range(runs):
        for index in random.sample(range(len(cases)), len(cases)):
            case = cases[index]
            start = time.perf_counter()
            result = subprocess.run(case.words, env=base | case.env, capture_output=True, text=True, check=False)
            times[index].append(1000 * (time.perf_counter() - start))
            if (result.returncode, result.stdout) != (0, case.output):
                sys.exit(f"{case.words} failed:\n{result.stdout}{result.stderr}")
    return [statistics.median(series) for series in times]


def last_task(nodes: int) -> dict[str, str]:
    """What srun tells the last task of a job that has 4 tasks on every other node."""
    tasks = 4 * (nodes - 1) + 1
    return {
        "SLURM_JOB_ID": str(os.getpid()),
        "SLURM_STEP_ID": str(nodes),
        "SLURM_PROCID": str(tasks - 1),
        "SLURM_LOCALID": "0",
        "SLURM_NODEID": str(nodes - 1),
        "SLURM_STEP_NUM_TASKS": str(tasks),
        "SLURM_STEP_TASKS_PER_NODE": f"4(x{nodes - 1}),1" if nodes > 1 else "1",
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).resolve().parents[2] / "build")
    parser.add_argument("--runs", type=int, default=41)
    options = parser.parse_args()
    gpurun = str(options.build / "launcher/gpurun")

    ratios = {}
    print("| Two ranks of hello | Launcher alone | gpurun | Ratio |\n|---|---|---|---|")
    for abi, launcher in {"openmpi": "mpirun.openmpi", "mpich": "mpiexec.hydra"}.items():
        if shutil.which(launcher):
            job = ["-n", "2", str(options.build / f"bench/launch/hello-{abi}")]
            bare, ours = medians([Case([start, *job], "one of 2\n" * 2) for start in (launcher, gpurun)], options.runs)
            ratios[abi] = ours / bare
            print(f"| {launcher} | {bare:.0f} ms | {ours:.0f} ms | {ours / bare:.2f} |")

    print("\n| Nodes in the job | One rank's start-up |\n|---|---|")
    show_size = [gpurun, "exec", "printenv", "GPURUN_WORLD_SIZE"]
    cases = [Case(show_size, task["SLURM_STEP_NUM_TASKS"] + "\n", task) for task in map(last_task, NODE_COUNTS)]
    for nodes, median in zip(NODE_COUNTS, medians(cases, 5 * options.runs), strict=True):
        print(f"| {nodes} | {median:.1f} ms |")

    if ratios.get("openmpi", float("inf")) > TARGET:
        print(f"\nThe ratio on Open MPI is not within {TARGET}.")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
