"""`--nccl`, with stand-ins for NCCL and for the driver."""

import pytest

from buffer_jobs import SMALL_PIECES, bytes_between_nodes, bytes_by_path, differential, job, on, scenarios
from harness import BUILD, MPIS, fake_gpus

OPENMPI = MPIS["openmpi"]
NCCL = BUILD / "tests/fakes/nccl/libnccl.so.2"
BUFFER = 4 << 20
EACH = ["one_of_each_large_collective"]


def test_it_carries_each_collective(mpi, report):
    result = scenarios(mpi, EACH, fake_gpus(), ranks=4, flags=[f"--nccl={NCCL}", f"--report={report}"])
    assert "warning" not in result.stderr
    assert bytes_between_nodes(report)["nccl"] == (4 * 4 + 2) * BUFFER
    assert not any(bytes_by_path(report).values())


def test_random_programs(mpi, report):
    layers = fake_gpus(), SMALL_PIECES, {"LD_LIBRARY_PATH": NCCL.parent}
    differential(mpi, 3, 8800, 120, *layers, words=["plain"], flags=["--nccl", f"--report={report}"])
    assert bytes_between_nodes(report)["nccl"] > 0


def test_every_operation_has_nccls_number(report):
    flags = [f"--nccl={NCCL}", f"--report={report}"]
    scenarios(OPENMPI, ["every_operation_in_blocking_calls"], fake_gpus(), SMALL_PIECES, flags=flags)
    assert bytes_between_nodes(report)["nccl"] > 0


def test_across_nodes_the_rest_is_hierarchical(cluster, report):
    names = ["threads_carry_collectives_after_a_barrier", "every_collective"]
    where = on(cluster, "alpha:2,beta:2", "-x", "TMPDIR", f"--nccl={NCCL}", f"--report={report}")
    scenarios(OPENMPI, [*names, "every_collective_with_one_host_rank"], cluster.env, ranks=4, **where)
    assert all(bytes_between_nodes(report)[path] for path in ("nccl", "hierarchical"))


def test_the_programs_own_comes_first(report):
    flags = ["--nccl=/no/libnccl.so", "-x", f"LD_PRELOAD={NCCL}", f"--report={report}"]
    scenarios(OPENMPI, EACH, fake_gpus(), flags=flags)
    assert bytes_between_nodes(report)["nccl"] > 0


@pytest.mark.parametrize(
    ("library", "layer", "reason"),
    [
        ("/no/libnccl.so", {}, "/no/libnccl.so: cannot open"),
        (BUILD / "tests/fakes/nvml/libnvidia-ml.so.1", {}, "has no ncclGetErrorString"),
        (NCCL, {"FAKE_NCCL_FAILS": 1}, "unhandled system error"),
        (NCCL, {"FAKE_GPUS": 2}, "two ranks share a GPU"),
        (NCCL, {"GPURUN_BUFFERS_ALL_RANKS": "false"}, "Set buffers.all_ranks"),
    ],
    ids=["missing", "other library", "fails on one rank", "shared GPU", "not all ranks"],
)
def test_all_fall_back_together_with_one_warning(library, layer, reason, report):
    result = scenarios(OPENMPI, EACH, fake_gpus(), layer, ranks=4, flags=[f"--nccl={library}", f"--report={report}"])
    assert result.stderr.count("warning: NCCL") == 1 and reason in result.stderr
    assert bytes_between_nodes(report)["nccl"] == 0 and bytes_by_path(report)["kernel"] > 0


def test_a_failure_in_a_call_is_an_error_on_all_and_later_calls_do_without_it(report):
    flags = [f"--nccl={NCCL}", f"--report={report}"]
    names = ["a_failed_kernel_is_an_error_on_every_rank"]
    result = scenarios(OPENMPI, names, fake_gpus(), {"FAKE_NCCL_BREAKS": 1}, ranks=3, flags=flags)
    assert "unhandled system error" in result.stderr and "NCCL has failed on another rank" in result.stderr
    assert bytes_between_nodes(report)["nccl"] == 2 * 3 * 2400000 and bytes_by_path(report)["kernel"] > 0


@pytest.mark.slow
@pytest.mark.parametrize("place", ["call", "abort"])
def test_the_job_ends_if_a_failure_leaves_a_rank_blocked(place):
    layer = {"FAKE_NCCL_BREAKS": 1, "FAKE_NCCL_BLOCKS": place}
    names = ["a_failed_kernel_is_an_error_on_every_rank"]
    result = job(OPENMPI, 2, "scenarios", names, fake_gpus(), layer, flags=[f"--nccl={NCCL}"], timeout=90)
    assert result.returncode != 0 and "NCCL has not let go of all ranks" in result.stderr
