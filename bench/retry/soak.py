#!/usr/bin/env python3
"""Runs many short jobs on a node with too few network contexts, with and without retry.

The node is the tests' stand-in for PSM2, which frees a context some time after it was closed. Exits 1 if a job
fails in spite of retry, or if anything is left behind.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

RANKS = 2
WORK_MS = 20
# name: (jobs at a time, contexts)
PATTERNS = {"back to back": (1, 2), "overlapping": (4, 6)}


@dataclass
class Outcome:
    pattern: str
    retry: bool
    jobs: int
    failed: int
    retries: int
    seconds: float
    left_files: int
    left_descriptors: int
    left_processes: int


def processes_with(entry: str) -> int:
    count = 0
    for environ in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            count += entry.encode() in environ.read_bytes().split(b"\0")
    return count


def run_job(command: list[str], env: dict[str, str]) -> subprocess.CompletedProcess[str]:
    # Hydra now and then dies of SIGPIPE if its stdin ends at once, so it gets a pipe that stays open.
    reader, writer = os.pipe()
    with open(reader) as stdin, open(writer, "w"):
        return subprocess.run(command, env=env, stdin=stdin, capture_output=True, text=True, timeout=600, check=False)


def soak(options: argparse.Namespace, pattern: str, retry: bool) -> Outcome:
    at_a_time, contexts = PATTERNS[pattern]
    with tempfile.TemporaryDirectory() as node, tempfile.TemporaryDirectory() as scratch:
        for name in ["hfi1_0", *(f"context-{index}" for index in range(contexts))]:
            Path(node, name).touch()
        env = os.environ | {
            "FAKE_PSM_DIR": node,
            "FAKE_PSM_LINGER_MS": str(options.linger_ms),
            "TEST_WORK_MS": str(WORK_MS),
            "LD_PRELOAD": str(options.build / "tests/fakes/transport/libfake-devices.so"),
            "TMPDIR": scratch,
            "XDG_RUNTIME_DIR": scratch,
        }
        command = [str(options.build / "launcher/gpurun"), "--launcher", options.launcher, "-n", str(RANKS)]
        command += [] if retry else ["--retry-count", "0"]
        command += [str(options.build / "tests/programs/retry/open-transport"), "psm2"]

        start = time.monotonic()
        with ThreadPoolExecutor(at_a_time) as pool:
            jobs = list(pool.map(lambda _: run_job(command, env), range(options.jobs)))
        seconds = time.monotonic() - start

        # A job's clean-up may end a moment after the job.
        deadline = time.monotonic() + 10
        while (processes := processes_with(f"FAKE_PSM_DIR={node}")) and time.monotonic() < deadline:
            time.sleep(0.1)
        return Outcome(
            pattern=pattern,
            retry=retry,
            jobs=len(jobs),
            failed=sum(job.returncode != 0 or job.stdout.count("psm2 returned 0") != RANKS for job in jobs),
            retries=sum(job.stderr.count("; retry ") for job in jobs),
            seconds=round(seconds, 1),
            left_files=len(list(Path(scratch).rglob("*"))),
            left_descriptors=sum(int(count) for job in jobs for count in re.findall(r"leaked=(\d+)", job.stdout)),
            left_processes=processes,
        )


def print_table(outcomes: list[Outcome]) -> None:
    print("| Jobs started | Retry | Failed | Retries | Time | Files, descriptors, processes left |")
    print("|---|---|---|---|---|---|")
    for each in outcomes:
        print(
            f"| {each.pattern} | {'defaults' if each.retry else 'off'} | {each.failed} of {each.jobs} | {each.retries}"
            f" | {each.seconds:.0f} s | {each.left_files}, {each.left_descriptors}, {each.left_processes} |"
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1000, help="jobs in each of the four runs")
    parser.add_argument("--linger-ms", type=int, default=100, help="how late a context is freed")
    parser.add_argument("--launcher", default=shutil.which("mpiexec.hydra") or "auto")
    parser.add_argument("--build", type=lambda path: Path(path).resolve(), default=f"{sys.path[0]}/../../build")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    outcomes = [soak(options, pattern, retry) for pattern in PATTERNS for retry in (False, True)]
    if options.json:
        print(json.dumps([asdict(each) for each in outcomes]))
    else:
        print_table(outcomes)
    left = sum(each.left_files + each.left_descriptors + each.left_processes for each in outcomes)
    return int(left > 0 or any(each.failed for each in outcomes if each.retry))


if __name__ == "__main__":
    sys.exit(main())
