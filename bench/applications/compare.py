"""Runs real applications under plain mpirun, gpurun and a CUDA-aware MPI, and compares their speed and answers."""

import argparse
import json
import shlex
import signal
import subprocess
import sys
import tempfile
from itertools import product
from math import isclose
from pathlib import Path
from statistics import median

from applications import APPLICATIONS, Application, Result

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from peer_runs import BUILD, WITH_UCC, environment, output_of  # noqa: E402

GPURUN = str(BUILD / "launcher/gpurun")
SIDES = ["mpirun", "gpurun", "peer"]
# The runs of each configuration, by its side and its name.
Runs = dict[tuple[str, str], list[Result]]


def build_mpi4jax(pack: Path, env: dict[str, str]) -> None:
    if not (pack / "python/mpi4jax").exists():
        (source,) = pack.glob("mpi4jax-*.tar.gz")
        install = [sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation"]
        subprocess.run([*install, "--target", pack / "python", source], env=env, stdout=sys.stderr, check=True)


def launches(options: argparse.Namespace, name: str) -> dict[tuple[str, str], list[str]]:
    """Every side gets as many cores as gpurun gives a rank, since mpirun's default is one."""
    count = ["-n", str(options.ranks)]
    plan = json.loads(subprocess.check_output([GPURUN, "plan", "--json", *count]))
    count_and_cores = [*count, "--map-by", f"slot:PE={min(rank['cores'] for rank in plan['nodes'][0]['ranks'])}"]
    peer = shlex.split(options.peer)
    found = {
        ("mpirun", ""): [*shlex.split(options.mpirun), *count_and_cores],
        ("gpurun", ""): [GPURUN, *count],
        ("peer", ""): [*peer, *count_and_cores],
    }
    # The others have no collective on the GPU.
    return found | ({("peer", "UCC"): [*peer, *WITH_UCC, *count_and_cores]} if name in ("torch", "mpi4jax") else {})


def run_once(application: Application, side: str, launch: list[str], pack: Path, env: dict[str, str]) -> list[Result]:
    """Gives nothing for a run that fails."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = [*launch, *application.command(pack, folder, side != "mpirun")]
        try:
            output = output_of(command, env | (application.switches if side == "peer" else {}), 90, folder=folder)
            return [application.read(folder, output)]
        except (subprocess.CalledProcessError, OSError, ValueError) as failure:
            print(f"{application.title}, {side}: {failure}", file=sys.stderr)
            return []


def row(application: Application, mps: bool, runs: Runs, count: int) -> tuple[str, bool]:
    """The table's row, and whether all answers agree and gpurun never failed."""
    best = max if application.higher_is_better else min
    cells = {}
    for side in SIDES:
        series = [[run.figure for run in results] for key, results in runs.items() if key[0] == side and results]
        cells[side] = best(series, key=median, default=[])
    answers = [run.answer for results in runs.values() for run in results]
    agree = len(answers) > 1 and isclose(min(answers), max(answers), rel_tol=application.tolerance)
    text = {
        side: f"{median(each):.3g} ({min(each):.3g} to {max(each):.3g})" if each else "failed"
        for side, each in cells.items()
    }
    if cells["gpurun"] and cells["peer"] and best(cells["gpurun"], cells["peer"], key=median) is not cells["gpurun"]:
        text["gpurun"] = f"**{text['gpurun']}**"
    verdict = "agree" if agree else f"**differ**: {answers}"
    line = f"| {application.title} | {'yes' if mps else 'no'} | {' | '.join(text.values())} | {verdict} |"
    return line, agree and len(cells["gpurun"]) == count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the unpacked archive of fetch.py")
    parser.add_argument("--peer", required=True, help="the CUDA-aware Open MPI's mpirun, with its options")
    parser.add_argument("--mpirun", default="mpirun", help="that of the MPI which is not, and which gpurun uses")
    parser.add_argument("--only", nargs="+", choices=APPLICATIONS, default=list(APPLICATIONS))
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--runs", type=int, default=3, help="how often each side runs, in turns")
    parser.add_argument("--mps", nargs="+", choices=["yes", "no"], default=["no", "yes"])
    options = parser.parse_args()
    # So that the MPS daemon is stopped at a batch job's time limit too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    pack = options.folder.resolve()
    # Two ranks of JAX cannot both have three quarters of one GPU.
    common = {"PYTHONPATH": str(pack / "python"), "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    print(f"| Application | MPS | {' | '.join(SIDES)} | Answers |\n|---|---|---|---|---|---|")
    all_right = True
    for name, mps in product(options.only, [choice == "yes" for choice in options.mps]):
        with environment(mps) as env:
            if name == "mpi4jax":
                build_mpi4jax(pack, env | common)
            runs: Runs = {}
            for _, (key, launch) in product(range(options.runs), launches(options, name).items()):
                runs.setdefault(key, []).extend(run_once(APPLICATIONS[name], key[0], launch, pack, env | common))
        line, is_right = row(APPLICATIONS[name], mps, runs, options.runs)
        print(line, flush=True)
        all_right = all_right and is_right
    sys.exit(0 if all_right else "an answer differs, or a run under gpurun has failed")


if __name__ == "__main__":
    main()
