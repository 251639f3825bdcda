#!/usr/bin/env python3
"""Times planning, file reading included, on generated machines of growing size and on any files given."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests"))

from machines import Machine, gpu, infiniband  # noqa: E402


def generate(packages: int, folder: Path) -> Path:
    """Each package has four NUMA nodes of 32 two-thread cores, with a GPU and a network card on each."""
    places = [(package, node) for package in range(packages) for node in range(4)]
    devices = [gpu(2 * i + 1, at) for i, at in enumerate(places)]
    devices += [infiniband(2 * i + 2, at, f"mlx5_{i}") for i, at in enumerate(places)]
    return Path(Machine((packages, 4, 4, 8), devices, threads=2).save(folder, f"generated-{128 * packages}.xml"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("files", nargs="*", type=Path, help="hwloc XML files of real machines")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        files = [generate(packages, Path(folder)) for packages in (1, 2, 4, 8, 16)]
        return subprocess.run([arguments.build / "bench/placement/time-plan", *files, *arguments.files]).returncode


if __name__ == "__main__":
    sys.exit(main())
