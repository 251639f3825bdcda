"""The paths between nodes on a real GPU: between host names on this machine, and through the real NCCL."""

import sys
from pathlib import Path

import pytest

from buffer_jobs import (
    FAR_MESSAGE_SCENARIOS,
    PROGRAMS,
    SMALL_PIECES,
    SOUND_MPI,
    WINDOW_SCENARIOS,
    bytes_between_nodes,
    bytes_by_path,
    differential,
    scenarios,
    with_host_windows,
)
from harness import MPIS, ROOT, gpurun, run

pytestmark = pytest.mark.usefixtures("real_gpu")
OPENMPI = MPIS["openmpi"]
COLLECTIVES = ["threads_carry_collectives_after_a_barrier", "every_collective", "every_collective_with_one_host_rank"]


@pytest.fixture
def host_names():
    if run(["unshare", "--uts", "true"]).returncode != 0:
        pytest.skip("needs root, to make up host names")
    return {"OMPI_MCA_plm": "rsh", "OMPI_MCA_plm_rsh_agent": ROOT / "tests/fakes/ssh-by-name"}


def test_hierarchical_collectives(host_names, report):
    flags = ["--host", "first:1,second:3", f"--report={report}"]
    scenarios(OPENMPI, [*COLLECTIVES, "one_of_each_large_collective"], host_names, ranks=4, flags=flags)
    assert bytes_between_nodes(report)["hierarchical"] > 0 and bytes_by_path(report)["kernel"] > 0


def test_nonblocking_collectives_without_threads(host_names, report):
    names = ["waits_carry_collectives", "a_deferred_call_ends_while_a_rank_is_elsewhere"]
    scenarios(OPENMPI, names, host_names, ranks=4, flags=["--host", "first:2,second:2", f"--report={report}"])
    assert bytes_between_nodes(report)["hierarchical"] >= 8 * 2 << 20


def test_pipelined_messages(host_names, report):
    scenarios(OPENMPI, FAR_MESSAGE_SCENARIOS, host_names, flags=["--host", "first:1,second:1", f"--report={report}"])
    assert bytes_between_nodes(report)["pipelined"] > 0


def test_windows(host_names):
    layers, flags = (host_names, with_host_windows(OPENMPI)), ["--host", "first:2,second:1"]
    assert scenarios(OPENMPI, WINDOW_SCENARIOS, *layers, ranks=3, flags=flags).stdout.count("model separate") == 3
    differential(OPENMPI, 3, 820000, 40, *layers, words=["windows"], flags=flags)


def test_random_programs(host_names, report):
    flags = ["--host", "first:2,second:2", f"--report={report}"]
    differential(OPENMPI, 4, 810000, 96, host_names, SMALL_PIECES, words=["no-windows", "threads"], flags=flags)
    assert bytes_between_nodes(report)["hierarchical"] > 0


@pytest.mark.parametrize(
    ("program", "arguments", "verdict"),
    [
        ("scenarios", ["one_of_each_large_collective", "every_operation_in_blocking_calls"], "blocking_calls passed"),
        ("differential", [8800, 360, 40000, "plain"], "360 programs agree"),
    ],
    ids=["each collective", "random programs"],
)
def test_nccl(program, arguments, verdict, report):
    libraries = [library for folder in sys.path for library in Path(folder).glob("nvidia/nccl/lib/libnccl.so.2")]
    if not libraries:
        pytest.skip("needs NCCL's Python package")
    # NCCL lets ranks share a GPU if it takes them to be on different hosts.
    as_own_host = ["sh", "-c", 'NCCL_HOSTID=$OMPI_COMM_WORLD_RANK exec "$@"', "sh", PROGRAMS / f"{program}-openmpi"]
    flags = ["--launcher", OPENMPI.launcher, "--mps", f"--nccl={libraries[0]}", f"--report={report}"]
    layer = {"GPURUN_BUFFERS_ALL_RANKS": "true", "NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": 1}
    result = gpurun([*flags, "-n", 4, *as_own_host, *arguments], SOUND_MPI, SMALL_PIECES, layer)
    assert result.returncode == 0 and verdict in result.stdout, result.stdout + result.stderr
    assert "warning" not in result.stderr
    assert bytes_between_nodes(report)["nccl"] > 0
