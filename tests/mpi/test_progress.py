"""No call waits for what it need not, and a failure stays where it happened."""

import pytest

from buffer_jobs import LINKED_DRIVER, NO_READING, PROGRESS_SCENARIOS, bytes_by_path, differential, scenarios
from harness import MPIS, fake_gpus

OPENMPI = MPIS["openmpi"]
LARGE = 2400000


@pytest.mark.parametrize("gpus", [1, 2])
def test_calls_neither_wait_for_nor_spoil_the_programs_gpu_work(mpi, gpus):
    scenarios(mpi, PROGRESS_SCENARIOS, fake_gpus(gpus))
    scenarios(mpi, PROGRESS_SCENARIOS, fake_gpus(gpus), LINKED_DRIVER)


def test_full_caches_give_nothing_back_while_a_kernel_runs():
    small = {"GPURUN_BUFFERS_IPC_CACHE": "5MiB", "GPURUN_BUFFERS_POOL_LIMIT": "32MiB"}
    scenarios(OPENMPI, ["caches_overflow_beside_an_endless_kernel"], fake_gpus(), small)


def test_copies_can_overlap_the_default_stream():
    names = ["halo_beside_a_kernel_on_the_default_stream"]
    scenarios(OPENMPI, names, fake_gpus(), {"GPURUN_BUFFERS_WAIT_DEFAULT_STREAM": "false"})


def test_a_sender_that_computes_holds_up_no_other(mpi):
    scenarios(mpi, ["others_are_served_while_a_matched_sender_computes"], fake_gpus(), NO_READING, ranks=3)


@pytest.mark.parametrize("layer", [{}, {"FAKE_CUDA_MPS": 1}], ids=["time-sliced", "MPS"])
def test_small_collectives_take_a_kernel_only_if_it_can_start(mpi, layer, report):
    name = "small_collectives_pass_a_kernel_that_fills_the_gpu"
    scenarios(mpi, [name], fake_gpus(1), layer, ranks=5, flags=[f"--report={report}"])
    taken = bytes_by_path(report)
    assert taken["kernel"] > 0 and taken["staged"] > 0 and (taken["shared_memory"] > 0) == bool(layer)


@pytest.mark.parametrize("gpus", [1, 3])
def test_small_collectives_take_a_kernel_only_on_a_shared_gpu(gpus, report):
    layers = fake_gpus(gpus), {"FAKE_CUDA_MPS": 1}
    scenarios(OPENMPI, ["many_small_collectives"], *layers, ranks=3, flags=[f"--report={report}"])
    # All calls but the broadcast, whose root need not wait for the others.
    assert bytes_by_path(report)["kernel"] >= 3 * 400 * 32 if gpus == 1 else bytes_by_path(report)["kernel"] == 0


def test_a_rejected_small_collective_does_not_count(mpi, report):
    layers = fake_gpus(1), {"FAKE_CUDA_MPS": 1}
    scenarios(mpi, ["small_collectives_follow_rejected_ones"], *layers, ranks=3, flags=[f"--report={report}"])
    assert bytes_by_path(report)["kernel"] >= 3 * 6 * 32


def test_pools_on_eight_ranks_are_opened_once():
    scenarios(OPENMPI, ["collectives_inside_a_first_pool", "collectives_inside_pools"], fake_gpus(), ranks=8)


def test_pools_that_fill_eight_gpus_are_read_directly(report):
    name = "collectives_inside_a_pool_of_60_gibibytes"
    scenarios(OPENMPI, [name], fake_gpus(8), ranks=8, flags=["--visible=shared", f"--report={report}"])
    assert {path for path, count in bytes_by_path(report).items() if count} == {"kernel"}


def test_random_programs_wait_for_every_signal(mpi):
    differential(mpi, 3, 9000, 60, fake_gpus(2), {"FAKE_CUDA_LATE": 1, "FAKE_CUDA_MPS": 1})


def test_failures_are_errors_of_their_own_calls(mpi):
    names = ["a_failed_copy_spoils_only_its_own_message", "a_failed_kernel_is_an_error_on_every_rank"]
    scenarios(mpi, names, fake_gpus())
    scenarios(mpi, names, fake_gpus(), LINKED_DRIVER)


def test_paths_come_back_once_the_gpu_has_room(tmp_path):
    report = tmp_path / "report.json"
    layers = fake_gpus(1), LINKED_DRIVER, {"GPURUN_BUFFERS_SHARED_GPU_LIMIT": "1MiB"}
    errors = scenarios(OPENMPI, ["paths_come_back_once_the_gpu_has_room"], *layers, flags=[f"--report={report}"]).stderr
    assert "They are loaded once some MiB of it are free" in errors
    assert bytes_by_path(report).items() >= {"kernel": 2 * LARGE, "bounce": LARGE, "ipc": LARGE}.items()


def test_a_failed_open_turns_ipc_off_for_that_peer_alone(tmp_path):
    report = tmp_path / "report.json"
    scenarios(OPENMPI, ["an_open_fails_for_one_peer"], fake_gpus(1), ranks=3, flags=[f"--report={report}"])
    assert bytes_by_path(report).items() >= {"ipc": 2 * LARGE, "shared_memory": 2 * LARGE}.items()
