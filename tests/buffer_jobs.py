"""Jobs that pass device memory to MPI, on the stand-in driver or on a real GPU."""

import json
import re

from harness import BUILD, GPURUN, run

PROGRAMS = BUILD / "tests/programs/buffers"
# On host memory too, Open MPI 4's other one-sided component crashes in MPI_Compare_and_swap, and MPICH 4.0 fails where
# it cuts an MPI_Allgatherv into pieces. It can also hang in MPI_Finalize after using TCP, which UCX picks even within
# a node where ranks cannot read each other's memory.
SOUND_MPI = {"OMPI_MCA_osc": "sm", "MPIR_CVAR_ALLGATHERV_PIPELINE_MSG_SIZE": 0, "UCX_TLS": "^tcp"}

MESSAGE_SCENARIOS = [
    "receiver_without_cuda",
    "each_size",
    "address_used_again",
    "halo_on_an_open_line",
    "a_halo_of_subarrays",
    "receiver_waits_in_another_call",
    "order_is_kept",
    "receives_fill_each_others_holes",
    "requests_freed_early",
    "cancelled_receive",
    "persistent_requests_send_fresh_data",
    "persistent_requests_are_reported_after_a_look",
    "a_receive_outlasts_a_crowd",
    "long_arrays_of_requests",
    "buffered_request_runs_ahead",
    "errors_reach_the_handler_once",
    "zero_copy_waits_for_the_default_stream",
    "many_zero_copy_sends_at_once",
    "collectives_change_memory",
    "narrow_sums_overflow_as_on_the_host",
    "small_broadcasts_wait_for_nobody",
    "messages_move_while_a_team_agrees",
    "persistent_collectives_start_in_any_order",
    "the_receiver_sits_in_a_barrier",
    "messages_to_oneself",
    "empty_messages_on_countless_tags",
]
COLLECTIVE_SCENARIOS = [
    "every_collective",
    "every_collective_on_other_memory",
    "every_collective_at_once",
    "a_reduce_scatter_in_place_leaves_the_rest",
    "collectives_go_on_while_a_rank_is_elsewhere",
    "every_operation_on_every_type",
]
WINDOW_SCENARIOS = [
    "a_window_over_plain_memory",
    "a_window_over_pooled_memory",
    "a_window_says_what_it_is",
    "device_memory_is_attached",
    "memory_is_freed_before_its_window",
    "a_barrier_is_enough_for_a_passive_target",
    "freeing_a_window_shows_its_last_put",
]
# Within a node only. The first needs threads.
NODE_WINDOW_SCENARIOS = [
    "threads_draw_tickets",
    "a_window_swaps_and_finds_places",
    "a_passive_target_makes_no_call",
    "a_window_rejects_misuse",
]
# The first needs threads. All need two ranks whose messages cross between nodes.
FAR_MESSAGE_SCENARIOS = [
    "threads_send_in_pieces",
    "pieces_in_each_mode",
    "persistent_sends_go_in_pieces",
    "pieces_keep_their_place_among_other_messages",
    "pieces_are_probed_and_truncated",
    "pieces_arrive_while_both_ranks_are_elsewhere",
]
LATE_WRITE_SCENARIOS = [
    "zero_copy_waits_for_a_late_copy",
    "zero_copy_waits_for_a_late_memset",
    "zero_copy_behind_a_kernel_waits_for_a_late_memset",
    "a_collective_waits_for_a_late_copy",
    "a_collective_waits_for_a_late_memset",
    "a_fence_waits_for_a_late_memset",
    "a_scatter_waits_for_a_late_memset",
]
PROGRESS_SCENARIOS = [
    "first_messages_beside_an_endless_kernel",  # With LINKED_DRIVER, no kernel of gpurun's has been loaded yet.
    "tests_return_while_the_senders_default_stream_is_busy",
    "tests_return_while_the_receivers_default_stream_is_busy",
    "a_burst_arrives_before_its_senders_next_kernel_ends",
    "graphs_are_captured_in_another_thread",
    "collective_in_a_huge_allocation_beside_an_endless_kernel",
    "collectives_inside_pools",
]
WITHOUT_THE_NODE = {"GPURUN_BUFFERS_SHARED_MEMORY": "false", "GPURUN_BUFFERS_IPC": "false"}
SMALL_PIECES = {"GPURUN_BUFFERS_NETWORK_PIECE": "4KiB"}
# gpurun then does not see the program's allocations.
LINKED_DRIVER = {"TEST_LINKED_DRIVER": 1}
# Large host messages then move only while their sender is in the MPI.
NO_READING = {"OMPI_MCA_btl_vader_single_copy_mechanism": "none", "OMPI_MCA_smsc": "^cma", "UCX_TLS": "posix,self"}
MEMORY_SCENARIOS = [
    "driver_is_not_started",
    "every_kind_of_memory",
    "context_is_left_alone",
    "one_type_over_several_allocations",
    "one_type_over_host_and_device_memory",
    "type_leads_from_the_stack_to_the_device",
    "buffer_attached_on_the_device",
    "reductions_that_mpis_get_wrong",
    "device_is_reset",
]


def with_host_windows(mpi):
    """The layer with which the MPI itself makes windows over a program's memory."""
    if mpi.name == "openmpi5":
        # Through its fast boxes, the barrier of MPI_Win_free overtakes completions that still need the window.
        return {"OMPI_MCA_osc": None, "OMPI_MCA_btl_sm_fbox_max": 0}
    return {"OMPI_MCA_osc": "sm,pt2pt" if mpi.name == "openmpi" else None}


def job(mpi, ranks, program, arguments, *layers, flags=(), under=(), **options):
    words = ["--launcher", mpi.launcher, "--oversubscribe", *flags, "-n", ranks, PROGRAMS / f"{program}-{mpi.abi}"]
    return run([*under, GPURUN, *words, *arguments], mpi.env, SOUND_MPI, *layers, **options)


def scenarios(mpi, names, *layers, ranks=2, **options):
    """Runs the named scenarios in one job, and checks that each has passed."""
    result = job(mpi, ranks, "scenarios", names, *layers, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    assert [line.removesuffix(" passed") for line in result.stdout.splitlines() if line.endswith(" passed")] == names
    return result


def differential(mpi, ranks, seed, programs, *layers, elements=40000, words=(), **options):
    result = job(mpi, ranks, "differential", [seed, programs, elements, *words], *layers, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    assert f"{programs} programs agree" in result.stdout
    return result


def figure(name, result):
    """A number that a scenario printed."""
    return int(re.search(rf"{name} (\d+)", result.stdout)[1])


def bytes_by_path(report, field="bytes"):
    """The bytes that each path carried, over all ranks of a report."""
    ranks = json.loads(report.read_text())["ranks"]
    return {path: sum(rank[field][path] for rank in ranks) for path in ranks[0][field]}


def bytes_between_nodes(report):
    return bytes_by_path(report, "bytes_between_nodes")


def on(cluster, hosts, *flags):
    """The options for a job on some of the cluster's hosts."""
    return {"under": cluster.on("alpha"), "flags": ["--host", hosts, *flags]}
