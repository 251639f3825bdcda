"""Device buffers on a real GPU. TEST_PROGRAMS sets the length of the differential runs."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from buffer_jobs import (
    COLLECTIVE_SCENARIOS,
    FAR_MESSAGE_SCENARIOS,
    LATE_WRITE_SCENARIOS,
    LINKED_DRIVER,
    MEMORY_SCENARIOS,
    MESSAGE_SCENARIOS,
    NO_READING,
    NODE_WINDOW_SCENARIOS,
    PROGRESS_SCENARIOS,
    SMALL_PIECES,
    SOUND_MPI,
    WINDOW_SCENARIOS,
    WITHOUT_THE_NODE,
    bytes_by_path,
    differential,
    scenarios,
    with_host_windows,
)
from harness import BUILD, MPIS, OPENMPI5, ROOT, gpurun, run

pytestmark = pytest.mark.usefixtures("real_gpu")
OPENMPI = MPIS["openmpi"]
HEAT = BUILD / "examples/heat/heat"
PROGRAMS_A_RUN = int(os.environ.get("TEST_PROGRAMS", "600"))
ZERO_COPY_SCENARIOS = [
    "zero_copy_between_host_messages",
    "small_sends_complete_before_their_receives_are_posted",
    "small_sends_from_one_buffer",
    "small_sends_from_new_buffers",
]
CUDA_ON = {"OMPI_MCA_opal_cuda_support": "true"}


@pytest.fixture
def cuda_aware():
    if not MPIS["openmpi5"].launcher or not any(OPENMPI5.glob("lib/libcudart.so*")):
        pytest.skip("needs a CUDA-aware Open MPI 5 in TEST_OPENMPI5")
    return MPIS["openmpi5"]


def test_the_example_crashes_alone_and_is_right_under_gpurun():
    alone = run([*OPENMPI.launch(4), HEAT])
    result = gpurun(["--launcher", OPENMPI.launcher, "-n", 4, HEAT])
    print(alone.stderr[:400], result.stdout, sep="\n")
    assert "Segmentation fault" in alone.stderr
    assert "on the GPU" in result.stdout
    assert "matches a one-rank run" in result.stdout


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_python_crashes_alone_and_is_right_under_gpurun(library):
    pytest.importorskip(library)
    program = [sys.executable, "-m", "mpi4py", ROOT / "tests/programs/buffers/arrays.py", library]
    alone = run([*OPENMPI.launch(2), *program])
    result = gpurun(["--launcher", OPENMPI.launcher, "-n", 3, *program], SOUND_MPI)
    print(alone.stderr[:400], result.stdout, sep="\n")
    assert "Segmentation fault" in alone.stderr
    assert (result.returncode, result.stdout.count("passed")) == (0, 8), result.stderr


@pytest.mark.parametrize(("layer", "choice"), [(CUDA_ON, "direct"), ({}, "staged")])
def test_auto_follows_the_mpis_switch(cuda_aware, layer, choice):
    result = gpurun(["--launcher", cuda_aware.launcher, "--verbose", "-n", 2, HEAT], cuda_aware.env, layer)
    print(*(line for line in result.stderr.splitlines() if "device buffers" in line), result.stdout, sep="\n")
    assert f"device buffers: {choice}, because" in result.stderr
    assert "matches a one-rank run" in result.stdout


def test_direct_turns_the_switch_on(cuda_aware):
    result = gpurun(["--launcher", cuda_aware.launcher, "--buffers=direct", "-n", 2, HEAT], cuda_aware.env)
    assert "matches a one-rank run" in result.stdout, result.stderr


def test_auto_stages_what_a_cuda_aware_mpi_gets_wrong(cuda_aware):
    scenarios(cuda_aware, ["reductions_that_mpis_get_wrong", "each_size"], CUDA_ON)


@pytest.mark.parametrize("flags", [[], ["--mps"]], ids=["time-sliced", "MPS"])
def test_scenarios(mpi, flags):
    scenarios(mpi, [*MESSAGE_SCENARIOS, *LATE_WRITE_SCENARIOS], flags=flags)
    scenarios(
        mpi,
        [*MEMORY_SCENARIOS, "column_of_a_huge_matrix", "over_two_gibibytes", "pool_runs_out"],
        flags=flags,
    )
    scenarios(mpi, ["threads_at_once", "message_inside_finalize"], flags=flags)
    scenarios(mpi, ZERO_COPY_SCENARIOS, NO_READING, flags=flags)
    scenarios(mpi, ["reductions_repeat_their_bits"], ranks=4, flags=flags)


@pytest.mark.parametrize("flags", [[], ["--mps"]], ids=["time-sliced", "MPS"])
def test_collectives(mpi, flags):
    more = ["a_root_scatters_and_broadcasts", "every_short_collective_on_mixed_memory"]
    scenarios(mpi, [*COLLECTIVE_SCENARIOS, *more], ranks=3, flags=flags)


@pytest.mark.parametrize("flags", [[], ["--mps"]], ids=["time-sliced", "MPS"])
def test_small_collectives(flags, report):
    names = ["small_collectives_pass_a_kernel_that_fills_the_gpu", "many_small_collectives"]
    scenarios(OPENMPI, names, ranks=3, flags=[*flags, f"--report={report}"])
    print(bytes_by_path(report))
    assert bytes_by_path(report)["staged"] > 0


@pytest.mark.parametrize("flags", [[], ["--mps"]], ids=["time-sliced", "MPS"])
def test_windows(mpi, flags):
    scenarios(mpi, NODE_WINDOW_SCENARIOS + WINDOW_SCENARIOS, ranks=3, flags=flags)
    differential(mpi, 3, 500000, PROGRAMS_A_RUN // 6, with_host_windows(mpi), words=["windows"], flags=flags)


def test_windows_with_public_copies(mpi):
    output = scenarios(mpi, WINDOW_SCENARIOS, with_host_windows(mpi), WITHOUT_THE_NODE, ranks=3).stdout
    assert output.count("model separate") == 3
    differential(mpi, 3, 600000, PROGRAMS_A_RUN // 6, with_host_windows(mpi), WITHOUT_THE_NODE, words=["windows"])


def test_paths_between_nodes(mpi):
    # With its own paths off, each rank is a node.
    scenarios(mpi, FAR_MESSAGE_SCENARIOS, WITHOUT_THE_NODE)
    small_pool = {"GPURUN_BUFFERS_POOL_LIMIT": "16MiB"}
    scenarios(mpi, ["a_nonblocking_send_beyond_the_pool_returns_alone"], WITHOUT_THE_NODE, small_pool)
    scenarios(mpi, ["threads_carry_collectives_after_a_barrier", "every_collective"], WITHOUT_THE_NODE, ranks=3)
    differential(mpi, 3, 800000, PROGRAMS_A_RUN // 3, WITHOUT_THE_NODE, SMALL_PIECES, words=["no-windows"])


@pytest.mark.parametrize("mpi", ["openmpi5", "mpich"], indirect=True)
def test_partitioned_messages(mpi):
    scenarios(mpi, ["threads_share_a_partitioned_message"])
    differential(mpi, 3, 700000, PROGRAMS_A_RUN // 6, words=["partitions"])


def test_memory_that_a_peer_has_open_can_be_allocated_again():
    pytest.importorskip("cupy")
    program = [sys.executable, "-m", "mpi4py", ROOT / "tests/programs/buffers/reallocate.py"]
    result = gpurun(["--launcher", OPENMPI.launcher, "-n", 2, *program], {"GPURUN_BUFFERS_IPC_CACHE": "1024GiB"})
    assert "allocated again" in result.stdout, result.stderr


@pytest.mark.parametrize("flags", [[], ["--mps"]], ids=["time-sliced", "MPS"])
def test_progress(mpi, flags):
    scenarios(mpi, PROGRESS_SCENARIOS, flags=flags)
    scenarios(mpi, PROGRESS_SCENARIOS, LINKED_DRIVER, flags=flags)
    small = {"GPURUN_BUFFERS_IPC_CACHE": "5MiB", "GPURUN_BUFFERS_POOL_LIMIT": "32MiB"}
    scenarios(mpi, ["caches_overflow_beside_an_endless_kernel"], small, flags=flags)
    overlap = {"GPURUN_BUFFERS_WAIT_DEFAULT_STREAM": "false"}
    scenarios(mpi, ["halo_beside_a_kernel_on_the_default_stream"], overlap, flags=flags)


@pytest.mark.parametrize(("ranks", "flags"), [(1, []), (2, []), (3, ["--mps"]), (4, [])], ids=["1", "2", "3, MPS", "4"])
def test_differential(mpi, ranks, flags, tmp_path):
    report = tmp_path / "report.json"
    differential(
        mpi, ranks, 100000 * ranks, PROGRAMS_A_RUN, elements=800000, flags=[*flags, f"--report={report}"], timeout=600
    )
    print(bytes_by_path(report))
    assert ranks == 1 or all(bytes_by_path(report).values())


def test_jobs_that_crowd_one_gpu_are_right(mpi):
    """A rank's turn on the GPU is then long in coming, so a wait that gpurun has left out shows."""

    def job(_):
        differential(mpi, 4, 400000, PROGRAMS_A_RUN, elements=800000, timeout=600)
        scenarios(mpi, LATE_WRITE_SCENARIOS)

    with ThreadPoolExecutor() as pool:
        list(pool.map(job, range(3)))
