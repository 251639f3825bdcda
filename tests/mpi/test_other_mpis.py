"""Real jobs on MPICH 5, MVAPICH 4 and Intel MPI, and through the standard ABI of MPI 5."""

import os
import re
import shlex
from pathlib import Path

import pytest

from buffer_jobs import (
    FAR_MESSAGE_SCENARIOS,
    MEMORY_SCENARIOS,
    MESSAGE_SCENARIOS,
    SMALL_PIECES,
    WITHOUT_THE_NODE,
    bytes_between_nodes,
    bytes_by_path,
    differential,
    job,
    on,
    scenarios,
)
from doctor_report import doctor, expect
from harness import BUILD, OTHER_MPIS, fake_gpus, gpurun

pytestmark = pytest.mark.parametrize("mpi", OTHER_MPIS, indirect=True)


def rank_sum(mpi):
    return BUILD / f"tests/programs/retry/rank-sum-{mpi.abi}"


def skip_if_unfit_for_random_programs(mpi):
    if mpi.name == "intel-standard":
        pytest.skip("on host memory too, it misreads files and makes the errors of requests fatal")


def test_its_own_launcher_is_found_and_starts_one_job(mpi):
    result = gpurun(["--verbose", "-n", 2, rank_sum(mpi)], mpi.env)
    assert (result.returncode, result.stdout.count("sum 1")) == (0, 2), result.stderr
    assert os.path.realpath(mpi.launcher) in result.stderr
    assert re.search("device buffers: staged, because .* (says that it has no|was built without) CUDA", result.stderr)


def test_under_slurm_only_intel_mpi_needs_a_pmi_library(mpi, tmp_path):
    (tmp_path / "srun").write_text("#!/bin/sh\necho none pmi2\n")
    (tmp_path / "srun").chmod(0o755)

    def launcher(*layers):
        slurm = {"SLURM_JOB_ID": 7, "SLURM_JOB_NODELIST": "localhost", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
        result = gpurun(["--dry-run", "-n", 2, rank_sum(mpi)], slurm, *layers)
        assert result.returncode == 0, result.stderr
        return next(Path(word) for word in shlex.split(result.stdout) if word.startswith("/")).resolve()

    assert launcher() == (Path(mpi.launcher).resolve() if "intel" in mpi.name else tmp_path / "srun")
    assert launcher({"I_MPI_PMI_LIBRARY": "/usr/lib64/libpmi2.so"}) == tmp_path / "srun"


@pytest.mark.parametrize("ranks", [2, 3])
def test_random_programs(mpi, ranks, tmp_path):
    report = tmp_path / "report.json"
    skip_if_unfit_for_random_programs(mpi)
    # On host memory, Intel MPI misplaces the data of some derived types.
    words = ["plain"] * (mpi.name == "intel")
    differential(mpi, ranks, 1000 * ranks, 90, fake_gpus(4), words=words, flags=[f"--report={report}"])
    assert all(bytes_by_path(report)[path] for path in ("staged", "shared_memory", "ipc", "kernel"))


def test_messages_and_memory_keep_their_meaning(mpi):
    # The broadcast that MPICH 5 has for one node makes its root wait, which one scenario rules out.
    scenarios(
        mpi, MESSAGE_SCENARIOS, fake_gpus(), {"MPIR_CVAR_DEVICE_COLLECTIVES": "none"} if "intel" not in mpi.name else {}
    )
    scenarios(mpi, MEMORY_SCENARIOS, fake_gpus(), flags=["--visible=shared"])


def test_paths_between_nodes(mpi, report):
    # With its own paths off, each rank is a node.
    layers = fake_gpus(), WITHOUT_THE_NODE, {"GPURUN_BUFFERS_NETWORK_PIECE": "64KiB"}
    # There, an error is fatal whatever the handler.
    names = [name for name in FAR_MESSAGE_SCENARIOS if mpi.name != "intel-standard" or "truncated" not in name]
    scenarios(mpi, [*names, "one_of_each_large_collective"], *layers, flags=[f"--report={report}"])
    assert all(bytes_between_nodes(report)[path] for path in ("pipelined", "hierarchical"))
    if mpi.name != "intel-standard":
        words = ["no-windows", *["plain"] * (mpi.name == "intel")]
        differential(mpi, 2, 4000, 60, *layers, SMALL_PIECES, words=words)


def on_the_bridge(mpi):
    return {name: "eth0" for name, value in mpi.env.items() if value == "lo"}


def test_random_programs_across_hosts(cluster, mpi, report):
    skip_if_unfit_for_random_programs(mpi)
    # Over UCX, MPICH 5 and MVAPICH themselves can hang in a receive from any source.
    words = ["no-windows", "plain" if mpi.name == "intel" else "no-any-source"]
    where = on(cluster, "alpha:2,beta:1", "-x", "TMPDIR", f"--report={report}")
    differential(mpi, 3, 8200, 96, cluster.env, on_the_bridge(mpi), SMALL_PIECES, words=words, **where)
    assert bytes_between_nodes(report)["hierarchical"] > 0


def test_a_killed_rank_ends_the_job(cluster, mpi):
    names = ["one_of_each_large_collective", "a_rank_is_killed_between_collectives"]
    result = job(mpi, 4, "scenarios", names, cluster.env, on_the_bridge(mpi), **on(cluster, "alpha:2,beta:2"))
    assert result.returncode != 0 and re.findall(r"(\w+) passed", result.stdout) == names[:1], result


def test_direct_is_refused_or_turns_intels_support_on(mpi):
    result = gpurun(["--buffers=direct", "-n", 1, rank_sum(mpi)], mpi.env, fake_gpus(0))
    assert result.returncode != 0
    assert ("MPIDI_GPU_init" if "intel" in mpi.name else "--buffers=direct needs a CUDA-aware MPI") in result.stderr


def test_the_doctor_runs_its_jobs_on_it(mpi):
    checks = doctor([rank_sum(mpi)], mpi.env, fake_gpus(0))
    name = {"mvapich": "MVAPICH", "intel": "Intel(R) MPI", "intel-standard": "Intel(R) MPI"}.get(mpi.name, "MPICH")
    expect(checks["mpi"], "ok", f"two ranks ran on {name}")
