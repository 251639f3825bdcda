"""Collectives within a node stay on the GPU, on the stand-in driver."""

import json
import re

import pytest

from buffer_jobs import COLLECTIVE_SCENARIOS, PROGRAMS, bytes_by_path, differential, figure, scenarios
from harness import MPIS, fake_gpus

OPENMPI = MPIS["openmpi"]
SMALL_POOL = {"GPURUN_BUFFERS_DEVICE_POOL": "1MiB"}


def paths_of(mpi, names, *layers, tmp_path, **options):
    report = tmp_path / "report.json"
    scenarios(mpi, names, *layers, flags=[f"--report={report}"], **options)
    return {path for path, count in bytes_by_path(report).items() if count}


@pytest.mark.parametrize(("ranks", "gpus"), [(1, 1), (3, 4), pytest.param(4, 2, marks=pytest.mark.slow)])
def test_none_goes_through_host_memory(mpi, ranks, gpus, tmp_path):
    paths = paths_of(mpi, COLLECTIVE_SCENARIOS, fake_gpus(gpus), {"FAKE_CUDA_MPS": 1}, ranks=ranks, tmp_path=tmp_path)
    assert paths - {"bounce"} == {"ipc", "kernel"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("layer", "missing"),
    [
        (SMALL_POOL | {"FAKE_CUDA_LATE": 1}, "staged"),
        ({"GPURUN_BUFFERS_OWN_SHARE": "true"}, "staged"),
        ({"FAKE_CUDA_PEERS": "0-2:bad-copies"}, "staged"),
        ({"GPURUN_BUFFERS_IPC": "false", "GPURUN_BUFFERS_POOL_LIMIT": 0}, "bounce"),
        ({"FAKE_CUDA_FAIL": "cuModuleLoadData"}, "kernel"),
        ({"GPURUN_BUFFERS_DEVICE_POOL": 0}, "bounce"),
    ],
    ids=["a small pool", "own shares", "a faulty pair", "nothing pinned", "no kernels", "no pool"],
)
def test_they_end_where_they_began_whatever_is_missing(layer, missing, tmp_path):
    paths = paths_of(OPENMPI, COLLECTIVE_SCENARIOS, fake_gpus(3), layer, ranks=3, tmp_path=tmp_path)
    assert paths and not paths & {missing, "staged"}


def test_a_rank_with_host_memory_takes_part(mpi, tmp_path):
    names = ["every_collective_with_a_late_host_rank", "every_collective_with_small_blocks"]
    assert "staged" not in paths_of(mpi, names, fake_gpus(2), ranks=3, tmp_path=tmp_path)


@pytest.mark.parametrize("gpus", [1, 3])
def test_short_ones_mix_bounce_buffers_with_open_memory(gpus):
    layer = {"FAKE_CUDA_MPS": 1, "FAKE_CUDA_LATE": 1}
    scenarios(OPENMPI, ["every_short_collective_on_mixed_memory"], fake_gpus(gpus), layer, ranks=3)


def test_small_collectives_need_no_kernel():
    scenarios(OPENMPI, ["small_collectives_need_no_kernel"], fake_gpus(2))


def test_a_rejected_call_puts_no_rank_out_of_step(mpi):
    scenarios(mpi, ["rejected_collectives_do_not_count"], fake_gpus())


@pytest.mark.parametrize("name", ["broadcasts", "allgathers", "alltoalls"])
def test_blocking_calls_on_one_gpu_take_one_kernel(name, tmp_path):
    assert "kernel" in paths_of(OPENMPI, [name], fake_gpus(1), ranks=3, tmp_path=tmp_path)


@pytest.mark.parametrize(
    ("layer", "copies"), [({}, [5, 0, 0]), ({"FAKE_CUDA_MPS": 1}, [1, 2, 2])], ids=["turns", "MPS"]
)
def test_a_root_copies_for_all_where_ranks_take_turns(layer, copies, report):
    scenarios(OPENMPI, ["a_root_scatters_and_broadcasts"], fake_gpus(1), layer, ranks=3, flags=[f"--report={report}"])
    assert [rank["bytes"]["ipc"] / 2400000 for rank in json.loads(report.read_text())["ranks"]] == copies


def launches_in(collective, *layers):
    result = scenarios(OPENMPI, ["the_chosen_collective"], fake_gpus(1), {"COLLECTIVE": collective}, *layers, ranks=3)
    return [figure(f"launches of rank {rank}:", result) for rank in range(3)]


@pytest.mark.parametrize(
    ("collective", "launches"),
    [
        ("Alltoall plain 100000 nonblocking", [0, 0, 0]),
        ("Allreduce pooled 100000 blocking", [0, 0, 0]),
        # The root copies its own block.
        ("Scatter pooled 1000000 blocking", [1, 0, 0]),
        ("Reduce_scatter_block plain 1000000 blocking", [3, 0, 0]),
        # Its 60 MB fill the bounce buffer once, and are read once.
        ("Bcast pooled 5000000 blocking", [1, 1, 1]),
    ],
)
@pytest.mark.slow
def test_few_kernels_wait_for_a_turn(collective, launches):
    assert launches_in(collective) == launches
    assert all(launches_in(collective, {"FAKE_CUDA_MPS": 1}))


@pytest.mark.slow
def test_managed_memory_gains_nothing_from_host_memory(tmp_path):
    layer = {"COLLECTIVE": "Alltoall managed 10000 blocking"}
    paths = paths_of(OPENMPI, ["the_chosen_collective"], fake_gpus(1), layer, ranks=3, tmp_path=tmp_path)
    assert "bounce" in paths and "shared_memory" not in paths


def test_a_root_that_cannot_copy_for_all_hangs_nobody():
    scenarios(OPENMPI, ["a_scatter_outlives_the_roots_failures"], fake_gpus(1), ranks=3)


def test_they_stay_on_the_gpu_under_a_cuda_aware_mpi(tmp_path):
    """This one only claims to be, and would crash in any call that it was left."""
    claims = {"LD_PRELOAD": PROGRAMS / "libclaims-cuda.so", "OMPI_MCA_pml": "ob1", "OMPI_MCA_osc": "sm"}
    assert paths_of(OPENMPI, ["every_collective"], fake_gpus(), claims, ranks=3, tmp_path=tmp_path) <= {
        "ipc",
        "kernel",
        "bounce",
    }
    assert '"direct"' in (tmp_path / "report.json").read_text()


def test_traffic_is_spread_over_eight_gpus():
    output = scenarios(OPENMPI, ["bytes_over_the_links"], fake_gpus(8), ranks=8).stdout
    found = {
        (name, int(most), int(total)) for name, most, total in re.findall(r"(\w+): busiest (\d+), all (\d+)", output)
    }
    # In hundredths of a rank's buffer: what the busiest GPU sends and receives, and all that crosses.
    assert found == {
        ("Allreduce", 350, 1400),
        ("Reduce", 262, 787),
        ("Reduce_scatter_block", 175, 700),
        ("Bcast", 185, 700),
        ("Allgather", 175, 700),
        ("Alltoall", 175, 700),
    }


@pytest.mark.slow
def test_sixty_four_ranks(tmp_path):
    names = ["every_collective_with_small_blocks", "persistent_collectives_start_in_any_order"]
    layers = fake_gpus(8), {"FAKE_CUDA_MPS": 1}
    paths = paths_of(OPENMPI, names, *layers, ranks=64, tmp_path=tmp_path, timeout=400)
    assert "kernel" in paths


@pytest.mark.parametrize("seed", [20000, pytest.param(21000, marks=pytest.mark.slow)])
def test_random_programs_in_small_pieces(seed):
    differential(OPENMPI, 4, seed, 120, fake_gpus(3), {"GPURUN_BUFFERS_DEVICE_POOL": "256KiB"}, elements=300000)
