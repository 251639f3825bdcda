"""Which protocols carry each scenario, on two ranks with a GPU each."""

import pytest

from buffer_jobs import (
    LINKED_DRIVER,
    MEMORY_SCENARIOS,
    MESSAGE_SCENARIOS,
    PROGRESS_SCENARIOS,
    bytes_by_path,
    figure,
    scenarios,
)
from harness import MPIS, fake_gpus

OPENMPI = MPIS["openmpi"]
SMALL_POOL = {"GPURUN_BUFFERS_DEVICE_POOL": "1MiB"}
LARGE = 2400000
# Whether a path in brackets is taken depends on which rank comes first.
PATHS = {
    "receiver_without_cuda": "shared_memory",
    "each_size": "staged shared_memory (ipc)",
    "address_used_again": "ipc bounce (shared_memory)",
    "halo_on_an_open_line": "ipc bounce (shared_memory)",
    "a_halo_of_subarrays": "ipc bounce (shared_memory)",
    "receiver_waits_in_another_call": "shared_memory",
    "order_is_kept": "staged ipc (shared_memory) (bounce)",
    "receives_fill_each_others_holes": "ipc bounce (shared_memory)",
    "requests_freed_early": "ipc bounce (shared_memory)",
    "cancelled_receive": "shared_memory",
    "persistent_requests_send_fresh_data": "ipc bounce (shared_memory)",
    "persistent_requests_are_reported_after_a_look": "ipc bounce (shared_memory)",
    "a_receive_outlasts_a_crowd": "shared_memory",
    "long_arrays_of_requests": "staged ipc bounce (shared_memory)",
    "buffered_request_runs_ahead": "staged",
    "errors_reach_the_handler_once": "staged shared_memory ipc (bounce)",
    "zero_copy_waits_for_the_default_stream": "ipc (shared_memory)",
    "many_zero_copy_sends_at_once": "ipc (shared_memory)",
    "collectives_change_memory": "kernel staged bounce (shared_memory) (ipc)",
    "narrow_sums_overflow_as_on_the_host": "staged kernel",
    "small_broadcasts_wait_for_nobody": "staged kernel bounce shared_memory (ipc)",
    "messages_move_while_a_team_agrees": "kernel bounce (ipc) (shared_memory)",
    "persistent_collectives_start_in_any_order": "kernel bounce staged",
    "the_receiver_sits_in_a_barrier": "ipc (shared_memory)",
    "messages_to_oneself": "ipc bounce",
    "empty_messages_on_countless_tags": "staged",
    "driver_is_not_started": "ipc",
    "every_kind_of_memory": "staged ipc bounce (shared_memory)",
    "context_is_left_alone": "staged ipc bounce (shared_memory)",
    "one_type_over_several_allocations": "ipc bounce (shared_memory)",
    "one_type_over_host_and_device_memory": "staged shared_memory",
    "type_leads_from_the_stack_to_the_device": "(kernel) (shared_memory)",
    "buffer_attached_on_the_device": "staged",
    "reductions_that_mpis_get_wrong": "staged kernel",
    "device_is_reset": "staged ipc bounce (shared_memory)",
    "first_messages_beside_an_endless_kernel": "ipc (shared_memory)",
    "tests_return_while_the_senders_default_stream_is_busy": "ipc bounce (shared_memory)",
    "tests_return_while_the_receivers_default_stream_is_busy": "ipc bounce (shared_memory)",
    "a_burst_arrives_before_its_senders_next_kernel_ends": "ipc bounce (shared_memory)",
    "graphs_are_captured_in_another_thread": "ipc bounce kernel (shared_memory)",
    "collective_in_a_huge_allocation_beside_an_endless_kernel": "kernel",
    "collectives_inside_pools": "kernel bounce",
}


def bytes_in(name, *layers, tmp_path):
    report = tmp_path / "report.json"
    scenarios(OPENMPI, [name], fake_gpus(2), *layers, flags=["--visible=shared", f"--report={report}"])
    return bytes_by_path(report)


@pytest.mark.parametrize("name", [*MESSAGE_SCENARIOS, *MEMORY_SCENARIOS, *PROGRESS_SCENARIOS])
def test_each_scenario_takes_its_paths(name, tmp_path):
    taken = {path for path, count in bytes_in(name, tmp_path=tmp_path).items() if count}
    assert {path for path in taken if f"({path})" not in PATHS[name]} == {
        path for path in PATHS[name].split() if path[0] != "("
    }


def test_a_huge_allocation_is_not_opened_unless_it_can_be_taken_back(tmp_path):
    name = "collective_in_a_huge_allocation_beside_an_endless_kernel"
    assert bytes_in(name, LINKED_DRIVER, tmp_path=tmp_path)["bounce"] > 0
    assert bytes_in(name, {"GPURUN_BUFFERS_IPC_CACHE": "1GiB"}, tmp_path=tmp_path)["bounce"] > 0


def test_messages_larger_than_the_pool_go_through_it_in_pieces(tmp_path):
    found = bytes_in("messages_larger_than_the_pool", SMALL_POOL, tmp_path=tmp_path)
    assert {path: count for path, count in found.items() if count} == dict.fromkeys(["bounce", "ipc"], 3 * (LARGE + 4))


def test_a_burst_takes_one_turn_on_a_shared_gpu(report):
    scenarios(OPENMPI, ["two_bursts_of_four_mebibytes"], fake_gpus(1), flags=[f"--report={report}"])
    # The first two messages show that it is one.
    assert bytes_by_path(report).items() >= {"shared_memory": 2 << 20, "ipc": 6 << 20}.items()


def test_a_pipelined_message_is_truncated(mpi):
    scenarios(mpi, ["a_pipelined_message_is_truncated"], fake_gpus(2), SMALL_POOL)


def test_a_receiver_in_a_barrier_reads_from_the_gpu(tmp_path):
    assert bytes_in("the_receiver_sits_in_a_barrier", tmp_path=tmp_path)["ipc"] == 21 * LARGE


def test_buffers_that_live_for_one_step_are_not_opened():
    # The first buffer, and the pool.
    assert (
        figure("openings", scenarios(OPENMPI, ["new_buffers_in_every_step"], fake_gpus(1), {"FAKE_CUDA_MPS": 1})) == 2
    )


@pytest.mark.parametrize(("layer", "bounced"), [({}, 2), ({"FAKE_CUDA_MPS": 1}, 5)], ids=["time-sliced", "MPS"])
def test_a_reused_buffer_is_opened_sooner_where_a_bounce_takes_a_turn(layer, bounced, report):
    layers = fake_gpus(1), layer, {"GPURUN_BUFFERS_SHARED_GPU_LIMIT": "1MiB"}
    scenarios(OPENMPI, ["a_new_buffer_is_used_five_times"], *layers, flags=[f"--report={report}"])
    assert bytes_by_path(report)["bounce"] == bounced * LARGE


@pytest.mark.slow
def test_a_new_buffer_is_opened_if_its_burst_would_overflow_the_pool(report):
    """The first such burst fills it."""
    layer = {"FAKE_CUDA_MPS": 1, "GPURUN_BUFFERS_DEVICE_POOL": "8MiB"}
    scenarios(OPENMPI, ["a_burst_from_a_new_buffer"], fake_gpus(1), layer, flags=[f"--report={report}"])
    assert bytes_by_path(report).items() >= {"bounce": 2 * LARGE, "ipc": 9 * LARGE}.items()


def test_an_allocation_that_fails_gets_freed_memory_back():
    scenarios(OPENMPI, ["a_failed_allocation_gets_freed_memory_back"], fake_gpus(1))
