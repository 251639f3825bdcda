"""The manual's mpi4py example, on a real GPU."""

import sys

import pytest

from harness import ROOT, gpurun, run
from manual import blocks


def test_the_cupy_example_sums(real_gpu, tmp_path):
    if run([sys.executable, "-c", "import cupy, mpi4py"]).returncode != 0:
        pytest.skip("needs CuPy and mpi4py")
    (example,) = blocks(ROOT / "docs/users.md", "python")
    (tmp_path / "sum.py").write_text(example)
    done = gpurun(["-n", "4", sys.executable, "sum.py"], cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("10.0") == 4
