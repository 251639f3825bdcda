"""Large messages in pieces, on the stand-in driver."""

import pytest

from buffer_jobs import (
    FAR_MESSAGE_SCENARIOS,
    WITHOUT_THE_NODE,
    bytes_between_nodes,
    differential,
    figure,
    on,
    scenarios,
)
from harness import MPIS, fake_gpus

OPENMPI = MPIS["openmpi"]
LARGE = 2400000


def pieces_of(size):
    return {"GPURUN_BUFFERS_NETWORK_PIECE": size}


def test_they_keep_their_meaning_between_hosts(cluster, mpi, report):
    where = on(cluster, "alpha:1,beta:1", f"--report={report}")
    scenarios(mpi, FAR_MESSAGE_SCENARIOS, cluster.env, pieces_of("256KiB"), **where)
    assert bytes_between_nodes(report)["pipelined"] >= 4 * LARGE


@pytest.mark.slow
def test_they_serve_a_node_whose_own_paths_are_off(mpi, report):
    names = [*FAR_MESSAGE_SCENARIOS, "a_failed_piece_spoils_only_its_own_message"]
    scenarios(mpi, names, fake_gpus(), WITHOUT_THE_NODE, pieces_of("256KiB"), flags=[f"--report={report}"])
    assert bytes_between_nodes(report)["pipelined"] >= 4 * LARGE


def test_random_programs(mpi, report):
    layers = fake_gpus(), WITHOUT_THE_NODE, pieces_of("4KiB"), {"FAKE_CUDA_LATE": 1}
    differential(mpi, 2, 8500, 240, *layers, words=["messages"], flags=[f"--report={report}"])
    assert bytes_between_nodes(report)["pipelined"] > 0


@pytest.mark.parametrize(("call", "most"), [("message", 5 << 20), ("exchange", 10 << 20)])
def test_a_huge_call_takes_a_few_buffers(call, most):
    names = [f"a_huge_{call}_takes_a_few_buffers"]
    assert 0 < figure("pinned", scenarios(OPENMPI, names, fake_gpus(), WITHOUT_THE_NODE, pieces_of("256KiB"))) < most


def test_a_nonblocking_send_beyond_the_pool(mpi, report):
    layers = fake_gpus(), WITHOUT_THE_NODE, pieces_of("256KiB"), {"GPURUN_BUFFERS_POOL_LIMIT": "16MiB"}
    scenarios(mpi, ["a_nonblocking_send_beyond_the_pool_returns_alone"], *layers, flags=[f"--report={report}"])
    # A copy to pageable memory blocks, so MPICH's offer may leave too late and the message go whole.
    sent = bytes_between_nodes(report)
    assert sent["pipelined"] + (sent["staged"] if mpi.name == "mpich" else 0) == 20 * LARGE


def test_random_programs_with_a_small_pool(mpi, report):
    layers = fake_gpus(), WITHOUT_THE_NODE, pieces_of("4KiB"), {"FAKE_CUDA_LATE": 1, "GPURUN_BUFFERS_POOL_LIMIT": 0}
    differential(mpi, 3, 9500, 120, *layers, words=["messages"], flags=[f"--report={report}"])
    assert bytes_between_nodes(report)["staged"] > 0


def test_each_start_of_a_persistent_send_takes_its_own_path(mpi, report):
    layers = fake_gpus(), WITHOUT_THE_NODE, pieces_of("256KiB")
    scenarios(mpi, ["persistent_sends_go_in_pieces"], *layers, flags=[f"--report={report}"])
    assert bytes_between_nodes(report).items() >= {"pipelined": 3 * LARGE, "staged": LARGE}.items()


def test_the_table_gives_their_bytes():
    table = scenarios(OPENMPI, ["pieces_in_each_mode"], fake_gpus(), WITHOUT_THE_NODE, flags=["--report"]).stderr
    assert "gpurun: sent between nodes: " in table and "MiB pipelined\n" in table
