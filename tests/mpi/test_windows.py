"""Windows over device memory, partitioned messages and sessions, on the stand-in driver."""

import pytest

from buffer_jobs import (
    NODE_WINDOW_SCENARIOS,
    PROGRAMS,
    SOUND_MPI,
    WINDOW_SCENARIOS,
    WITHOUT_THE_NODE,
    bytes_by_path,
    differential,
    job,
    scenarios,
    with_host_windows,
)
from harness import MPIS, fake_gpus, run

OPENMPI = MPIS["openmpi"]
LARGE = 2400000
with_mpi4 = pytest.mark.parametrize("mpi", ["openmpi5", "mpich", "mpich5", "standard"], indirect=True)


@pytest.mark.parametrize("gpus", [1, 3])
def test_windows_within_a_node(mpi, gpus):
    output = scenarios(mpi, NODE_WINDOW_SCENARIOS + WINDOW_SCENARIOS, fake_gpus(gpus), ranks=3).stdout
    assert output.count("model unified") == 3


@pytest.mark.parametrize(
    ("name", "paths"),
    [
        ("a_window_over_plain_memory", {"ipc": 4 * LARGE, "kernel": 2 * LARGE, "bounce": 0, "shared_memory": 0}),
        ("a_window_over_pooled_memory", {"bounce": 4 * LARGE, "staged": 0}),
    ],
)
def test_data_goes_from_gpu_to_gpu(name, paths, tmp_path):
    report = tmp_path / "report.json"
    scenarios(OPENMPI, [name], fake_gpus(2), flags=[f"--report={report}"])
    assert bytes_by_path(report).items() >= paths.items()


def test_short_accesses_on_a_shared_gpu():
    scenarios(OPENMPI, ["short_accesses_need_no_kernel", "a_failed_put_changes_nothing"], fake_gpus(1))


@pytest.mark.parametrize(("ranks", "gpus"), [(1, 1), (3, 1), (4, 3)])
def test_random_windows(mpi, ranks, gpus):
    differential(mpi, ranks, 30000 * ranks, 40, fake_gpus(gpus), with_host_windows(mpi), words=["windows"])


def test_they_give_what_the_mpi_alone_gives(mpi):
    program = [PROGRAMS / f"differential-{mpi.abi}", 0, 40, 40000, "host", "windows"]
    alone = run([*mpi.launch(3), *program], mpi.env, SOUND_MPI, with_host_windows(mpi))
    assert "digest" in alone.stdout, alone.stderr
    assert differential(mpi, 3, 0, 40, fake_gpus(2), with_host_windows(mpi), words=["windows"]).stdout == alone.stdout


@pytest.mark.parametrize(
    "layer",
    [WITHOUT_THE_NODE, {"FAKE_CUDA_PEERS": "0-1:lost-kernel-writes 1-2:refused"}, {"GPURUN_BUFFERS_IPC_CACHE": 0}],
    ids=["public copies", "faulty pairs", "no cache"],
)
def test_random_windows_on_the_slower_paths(layer):
    differential(OPENMPI, 3, 31000, 40, fake_gpus(3), with_host_windows(OPENMPI), layer, words=["windows"])


# Over TCP, MPICH 4.0 can end a fence before a Put has arrived, and Open MPI 5 makes no window for a lone rank.
@pytest.mark.parametrize("mpi", ["openmpi", "mpich5"], indirect=True)
def test_windows_across_nodes(cluster, mpi):
    where = {"under": cluster.on("alpha"), "flags": ["--host", "alpha:2,beta:1"]}
    layers = cluster.env, with_host_windows(mpi), {"FI_TCP_IFACE": None, "HYDRA_IFACE": None}
    output = scenarios(mpi, WINDOW_SCENARIOS, *layers, ranks=3, **where).stdout
    assert output.count("model separate") == 3
    differential(mpi, 3, 32000, 20, *layers, words=["windows"], **where)


def test_ranks_that_may_lack_gpurun_get_only_a_static_window():
    layers = fake_gpus(), WITHOUT_THE_NODE, with_host_windows(OPENMPI), {"GPURUN_BUFFERS_ALL_RANKS": "false"}
    differential(OPENMPI, 3, 33000, 20, *layers, words=["windows", "static"])
    result = job(OPENMPI, 2, "scenarios", ["device_memory_is_attached"], *layers)
    assert result.returncode != 0
    assert "MPI_Win_attach cannot take this GPU pointer" in result.stderr and "Set buffers.all_ranks" in result.stderr


def test_a_cuda_aware_mpi_keeps_its_windows():
    """With only this component, Open MPI makes none, whereas gpurun's own would do."""
    claims = {"LD_PRELOAD": PROGRAMS / "libclaims-cuda.so", "OMPI_MCA_pml": "ob1"}
    scenarios(OPENMPI, ["a_window_is_left_to_the_mpi"], fake_gpus(), claims, with_host_windows(OPENMPI))
    mpi_err_win = 53
    assert job(OPENMPI, 2, "scenarios", ["a_window_is_left_to_the_mpi"], fake_gpus(), claims).returncode == mpi_err_win


@with_mpi4
def test_partitioned_messages(mpi):
    scenarios(mpi, ["threads_share_a_partitioned_message"], fake_gpus())
    differential(mpi, 3, 34000, 40, fake_gpus(), words=["partitions"])


@pytest.mark.parametrize("mpi", ["openmpi5", "mpich"], indirect=True)
def test_partitioned_messages_across_nodes(cluster, mpi):
    where = {"under": cluster.on("alpha"), "flags": ["--host", "alpha:1,beta:1"]}
    differential(mpi, 2, 35000, 20, cluster.env, words=["partitions"], **where)


@pytest.mark.parametrize("mpi", ["openmpi5", "mpich"], indirect=True)
@pytest.mark.parametrize("world", [[], ["before"], ["after"]], ids=["alone", "after MPI_Init", "before MPI_Init"])
def test_sessions_get_the_fast_paths(mpi, world, tmp_path):
    report = tmp_path / "report.json"
    result = job(mpi, 2, "sessions", world, fake_gpus(), flags=[f"--report={report}"])
    assert result.returncode == 0, result.stderr
    assert bytes_by_path(report).items() >= {"ipc": LARGE, "kernel": 2 * LARGE, "staged": 0}.items()
