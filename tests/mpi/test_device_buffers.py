"""Device buffers on the stand-in driver."""

import re

import pytest

from buffer_jobs import (
    LATE_WRITE_SCENARIOS,
    MEMORY_SCENARIOS,
    MESSAGE_SCENARIOS,
    NO_READING,
    PROGRAMS,
    bytes_by_path,
    figure,
    job,
    scenarios,
)
from harness import MPIS, fake_gpus, gpurun, run

OPENMPI = MPIS["openmpi"]
MPS = {"FAKE_CUDA_MPS": 1}
NO_POOL = {"GPURUN_BUFFERS_DEVICE_POOL": 0}
SMALL, MIDDLE, LARGE = 100, 20000, 2400000


def test_the_crash_and_the_cure(mpi):
    alone = run([*mpi.launch(2), PROGRAMS / f"scenarios-{mpi.abi}", "each_size"], mpi.env, fake_gpus())
    assert alone.returncode != 0
    assert "Segmentation fault" in alone.stdout + alone.stderr
    scenarios(mpi, ["each_size"], fake_gpus())


@pytest.mark.parametrize(
    ("gpus", "layer"),
    [(1, {}), (1, MPS), (4, {}), (2, {"FAKE_CUDA_LATE": 1})],
    ids=["in turns", "MPS", "a GPU each", "late signals"],
)
def test_messages_keep_their_meaning(mpi, gpus, layer):
    scenarios(mpi, MESSAGE_SCENARIOS, fake_gpus(gpus), layer)


@pytest.mark.parametrize("scenario", LATE_WRITE_SCENARIOS)
@pytest.mark.parametrize("gpus", [1, 2])
def test_no_rank_touches_memory_that_its_owners_default_stream_has_yet_to_write(scenario, gpus, tmp_path):
    report = tmp_path / "report.json"
    on_the_gpu = {"GPURUN_BUFFERS_SHARED_GPU_LIMIT": "1MiB"}
    scenarios(OPENMPI, [scenario], fake_gpus(gpus), on_the_gpu, flags=[f"--report={report}"])
    path, least = {
        "zero_copy": ("ipc", 12 * LARGE),
        "zero_copy_behind_a_kernel": ("ipc", 12 * LARGE),
        "a_collective": ("kernel", 12 * LARGE),
        "a_fence": ("ipc", 12000),
        "a_scatter": ("ipc", 6 * LARGE),
    }[scenario.partition("_waits")[0]]
    assert bytes_by_path(report)[path] >= least


def test_zero_copy_does_not_hold_up_a_host_message_that_needs_its_sender(mpi):
    scenarios(mpi, ["zero_copy_between_host_messages"], fake_gpus(), NO_READING)


@pytest.mark.parametrize(
    ("scenario", "layers", "direct"),
    [
        ("small_sends_from_one_buffer", [fake_gpus(1), MPS], 150),
        ("small_sends_from_one_buffer", [fake_gpus(2)], 150),
        ("small_sends_from_one_buffer", [fake_gpus(1)], 0),
        ("small_sends_from_new_buffers", [fake_gpus(2)], 200),
    ],
    ids=["MPS", "a GPU each", "in turns", "through the bounce buffer"],
)
def test_small_sends_are_zero_copy_where_that_pays(mpi, scenario, layers, direct, tmp_path):
    report = tmp_path / "report.json"
    names = ["small_sends_complete_before_their_receives_are_posted", scenario]
    scenarios(mpi, names, *layers, flags=[f"--report={report}"])
    assert bytes_by_path(report).items() >= {"ipc": direct * MIDDLE, "shared_memory": (206 - direct) * MIDDLE}.items()


def test_allocations_are_closed_once_the_mpi_has_ended(mpi):
    result = scenarios(mpi, ["message_inside_finalize"], fake_gpus(1), NO_POOL)
    assert (figure("inside", result), figure("afterwards", result)) == (LARGE, 0)


def test_a_root_runs_ahead_of_three_others(mpi):
    scenarios(
        mpi, ["small_broadcasts_wait_for_nobody", "messages_move_while_a_team_agrees"], fake_gpus(2), MPS, ranks=4
    )


def test_each_of_countless_communicators_has_a_team(tmp_path):
    report = tmp_path / "report.json"
    scenarios(OPENMPI, ["countless_communicators"], fake_gpus(), flags=[f"--report={report}"])
    assert bytes_by_path(report)["kernel"] == 2 * 1101 * MIDDLE


def test_a_driver_that_cannot_write_flags_is_asked_instead():
    scenarios(
        OPENMPI, ["each_size", "collectives_change_memory"], fake_gpus(), {"FAKE_CUDA_FAIL": "cuStreamWriteValue32"}
    )


def test_messages_keep_their_meaning_inside_the_mpi(mpi):
    off = {"GPURUN_BUFFERS_SHARED_MEMORY": "false", "GPURUN_BUFFERS_IPC": "false"}
    scenarios(mpi, MESSAGE_SCENARIOS, fake_gpus(), off)


def test_memory_and_contexts(mpi):
    scenarios(mpi, MEMORY_SCENARIOS, fake_gpus(), flags=["--visible=shared"])


def test_collective_file_calls_keep_their_data_apart(mpi):
    scenarios(mpi, ["several_collective_file_calls_are_waited_for_at_once"], fake_gpus(), ranks=4)


def test_threads(mpi):
    names = ["threads_at_once", "threads_receive_early_messages_on_the_host", "order_is_kept"]
    scenarios(mpi, [*names, "errors_reach_the_handler_once"], fake_gpus())


def test_a_call_leaves_the_heap_to_other_threads(mpi):
    scenarios(mpi, ["threads_may_grow_the_heap_during_calls"], fake_gpus())


@pytest.mark.parametrize("gpus", [1, 4])
def test_reductions_give_the_same_bits_in_every_run(gpus):
    first, second = (scenarios(OPENMPI, ["reductions_repeat_their_bits"], fake_gpus(gpus), ranks=4) for _ in range(2))
    assert first.stdout == second.stdout


@pytest.mark.parametrize(
    ("layer", "paths", "reason"),
    [
        ({}, {"staged": 2 * SMALL, "shared_memory": MIDDLE, "ipc": LARGE}, ""),
        ({"GPURUN_BUFFERS_IPC": "false"}, {"shared_memory": MIDDLE + LARGE, "ipc": 0}, "buffers.ipc is off"),
        ({"GPURUN_BUFFERS_SHARED_MEMORY": "false"}, {"shared_memory": 0, "ipc": LARGE}, "buffers.shared_memory is off"),
        ({"FAKE_CUDA_FAIL": "cuIpcGetMemHandle"}, {"ipc": 0}, "CUDA IPC shares only"),
        ({"FAKE_CUDA_FAIL": "cuIpcOpenMemHandle"}, {"shared_memory": MIDDLE + LARGE, "ipc": 0}, "--gpus-per-task"),
        ({"FAKE_CUDA_FAIL": "cuMemHostRegister"}, {"shared_memory": 0}, "cannot be pinned (cuMemHostRegister"),
    ],
)
def test_each_path_falls_back_and_says_why_once(layer, paths, reason, tmp_path):
    report = tmp_path / "report.json"
    result = scenarios(OPENMPI, ["each_path"], fake_gpus(), layer, flags=["--verbose", f"--report={report}"])
    assert bytes_by_path(report).items() >= paths.items()
    assert not reason or result.stderr.count(reason) == 1


def test_a_file_size_limit_leaves_plain_staging():
    script = f'ulimit -f 4000000; exec "{PROGRAMS}/scenarios-openmpi" each_size'
    result = gpurun(["--launcher", OPENMPI.launcher, "--verbose", "-n", 2, "sh", "-c", script], fake_gpus())
    assert "each_size passed" in result.stdout
    assert "cannot share memory (ulimit -f" in result.stderr


def test_a_rank_without_the_library_gets_plain_messages(mpi):
    program = PROGRAMS / f"scenarios-{mpi.abi}"
    script = f'[ "$GPURUN_RANK" = 1 ] && unset LD_PRELOAD; exec "{program}" receiver_without_cuda'
    result = gpurun(["--launcher", mpi.launcher, "-n", 2, "sh", "-c", script], mpi.env, fake_gpus())
    assert "receiver_without_cuda passed" in result.stdout, result.stderr


def test_a_full_pool_neither_grows_nor_waits(mpi):
    names = ["nothing_pinned_for_host_messages", "pool_runs_out"]
    assert 0 < figure("pinned", scenarios(mpi, names, fake_gpus(), flags=["--pool-limit=8MiB"])) <= 8 << 20


@pytest.mark.parametrize(("scenario", "size"), [("many_allocations", LARGE), ("many_small_allocations", MIDDLE)])
def test_imports_stay_within_their_limit(scenario, size):
    result = scenarios(OPENMPI, [scenario], fake_gpus(1), MPS, NO_POOL, {"GPURUN_BUFFERS_IPC_CACHE": "5MiB"})
    assert figure("imported", result) == 2 * size


def test_freed_allocations_are_closed_once_they_come_to_a_quarter_of_the_limit():
    result = scenarios(OPENMPI, ["address_used_again"], fake_gpus(1), NO_POOL, {"GPURUN_BUFFERS_IPC_CACHE": "20MiB"})
    assert LARGE <= figure("imported", result) <= 3 * LARGE


@pytest.mark.parametrize("gpus", [1, 2])
def test_without_the_cache_no_memory_is_freed_while_another_rank_has_it_open(gpus):
    names = ["address_used_again", "every_pair_of_ranks", "collectives_change_memory"]
    layers = fake_gpus(gpus), {"FAKE_CUDA_STRICT_IPC": 1}
    scenarios(OPENMPI, names, *layers, {"GPURUN_BUFFERS_IPC_CACHE": 0})
    assert "freed while another process has it open" in job(OPENMPI, 2, "scenarios", names, *layers).stderr


@pytest.mark.parametrize(
    ("code", "driver", "cause"),
    [
        (200, {"FAKE_CUDA_VERSION": 11080}, "and the driver is for CUDA 11.8"),
        (209, {"FAKE_CUDA_CAPABILITY": 70}, "has none for compute capability 7.0. Build gpurun with"),
        (209, {"FAKE_CUDA_CAPABILITY": 61}, "has none for compute capability 6.1. They need 7.0"),
        (2, {}, "memory is full"),
    ],
)
def test_ranks_that_lose_their_kernels_warn_once_with_the_cause(code, driver, cause):
    failing = {"FAKE_CUDA_FAIL": f"cuModuleLoadData={code}"}
    errors = scenarios(OPENMPI, ["every_pair_of_ranks"], fake_gpus(2), failing, driver).stderr
    (warning,) = [line for line in errors.splitlines() if "kernels" in line]
    assert warning.startswith("gpurun: warning: ") and cause in warning


@pytest.mark.parametrize(
    "driver",
    [
        {"FAKE_CUDA_VERSION": 12080, "FAKE_CUDA_FAIL": "cuGraphLaunch"},
        {"FAKE_CUDA_FAIL": "cuGraphInstantiateWithFlags=2"},
    ],
    ids=["an older driver", "no memory for graphs"],
)
def test_kernels_run_without_graphs(driver, report):
    scenarios(OPENMPI, ["collectives_change_memory"], fake_gpus(1), MPS, driver, flags=[f"--report={report}"])
    assert bytes_by_path(report)["kernel"] > 0


def test_kernels_are_graphs_on_a_new_driver():
    failing = {"FAKE_CUDA_FAIL": "cuGraphLaunch"}
    assert "cuGraphLaunch gave" in job(OPENMPI, 2, "scenarios", ["every_pair_of_ranks"], fake_gpus(2), failing).stderr


def test_a_column_costs_its_own_size(tmp_path):
    report = tmp_path / "report.json"
    result = scenarios(OPENMPI, ["column_of_a_huge_matrix"], fake_gpus(), flags=[f"--report={report}"])
    assert figure("pinned", result) <= 37 << 20  # Two eager pools and a slab, for a matrix of 4 GiB.
    assert 5 * 4096 <= sum(bytes_by_path(report).values()) <= 6 * 4096


@pytest.mark.parametrize(("name", "ipc"), [("openmpi", "true"), ("mpich", "false")])
@pytest.mark.slow
def test_a_message_over_two_gibibytes(name, ipc):
    scenarios(MPIS[name], ["over_two_gibibytes"], fake_gpus(), {"GPURUN_BUFFERS_IPC": ipc}, timeout=600)


def test_ranks_that_pile_on_one_gpu_get_one_warning():
    result = scenarios(OPENMPI, ["all_on_the_first_gpu"], fake_gpus(2), flags=["--visible=shared"])
    assert result.stderr.count("runs on GPU 0, but its own is GPU 1. Use --visible=mask") == 1
    assert "runs on GPU" not in scenarios(OPENMPI, ["each_size"], fake_gpus(2), flags=["--visible=shared"]).stderr


def test_auto_says_what_it_chose(mpi):
    result = scenarios(mpi, ["each_size"], fake_gpus(), flags=["--verbose"])
    why = {"openmpi": "built without CUDA", "openmpi5": "turned off", "mpich": "says that it has no CUDA"}[mpi.name]
    assert len(re.findall(f"device buffers: staged, because .*{why}", result.stderr)) == 1


def test_auto_doubts_an_mpi_whose_ucx_has_no_cuda():
    mpich = MPIS["mpich"]
    claims = {"LD_PRELOAD": PROGRAMS / "libclaims-cuda.so"}
    result = scenarios(mpich, ["each_size"], fake_gpus(), claims, flags=["--verbose"])
    assert "staged, because" in result.stderr
    assert "its UCX does not handle CUDA memory" in result.stderr


def test_auto_leaves_a_cuda_aware_mpi_the_calls_that_it_gets_right():
    claims = {"LD_PRELOAD": PROGRAMS / "libclaims-cuda.so", "OMPI_MCA_pml": "ob1", "OMPI_MCA_osc": "sm"}
    result = job(
        OPENMPI,
        2,
        "scenarios",
        ["reductions_that_mpis_get_wrong", "each_size"],
        fake_gpus(),
        claims,
        flags=["--verbose"],
    )
    assert "device buffers: direct, because" in result.stderr
    assert result.stdout == "reductions_that_mpis_get_wrong passed\n"
    assert "Segmentation fault" in result.stderr


@pytest.mark.parametrize(
    ("version", "switch", "choice"),
    [
        ("MVAPICH2 Version      :\t2.3.7", {}, "staged, because .* turned off"),
        ("MVAPICH2 Version      :\t2.3.7", {"MV2_USE_CUDA": 0}, "staged, because .* turned off"),
        ("MVAPICH2 Version      :\t2.3.7", {"MV2_USE_CUDA": 1}, "direct, because"),
        ("MVAPICH Version: 4.1", {}, "staged, because .* does not say"),
        ("MVAPICH Version: 4.1", {"MVP_ENABLE_GPU": 1}, "direct, because"),
        ("Intel(R) MPI Library 2021.19", {}, "staged, because .* turned off"),
        ("Intel(R) MPI Library 2021.19", {"I_MPI_OFFLOAD": 2}, "direct, because"),
        ("Open MPI v10.4.0, package: IBM Spectrum MPI", {}, "staged, because .* does not say"),
        ("Open MPI v5.0\nconfigured with --prefix=/beside/MVAPICH2", {}, "direct, because"),
        ("MVAPICH2 Version      :\t2.3.7", {"GPURUN_BUFFERS_MODE": "direct"}, "direct, as asked; .* turned on"),
        ("MVAPICH Version: 4.1", {"GPURUN_BUFFERS_MODE": "direct"}, "direct, as asked; .* turned on"),
        ("Intel(R) MPI Library", {"GPURUN_BUFFERS_MODE": "direct"}, "direct, as asked; .* turned on"),
        ("MVAPICH2", {"GPURUN_BUFFERS_MODE": "direct", "MV2_USE_CUDA": 0}, "direct, as asked; .* turned off"),
    ],
)
def test_an_mpi_that_answers_for_its_build_is_trusted_only_with_its_switch_on(version, switch, choice):
    """Open MPI stands in for them, since it runs without UCX."""
    stand_ins = f"{PROGRAMS}/libclaims-cuda.so {PROGRAMS}/librenamed-mpi.so"
    layer = {"LD_PRELOAD": stand_ins, "FAKE_MPI_VERSION": version, "OMPI_MCA_pml": "ob1", "OMPI_MCA_osc": "sm"}
    result = gpurun(["--verbose", "-n", 1, PROGRAMS.parent / "retry/rank-sum-openmpi"], fake_gpus(), layer, switch)
    assert re.search(f"device buffers: {choice}", result.stderr), result.stderr


def test_direct_is_refused_where_support_is_not_built():
    for mpi in (OPENMPI, MPIS["mpich"]):
        script = f'exec "{PROGRAMS}/scenarios-{mpi.abi}" each_size'
        result = gpurun(["--launcher", mpi.launcher, "--buffers=direct", "-n", 2, "sh", "-c", script], fake_gpus())
        assert result.returncode == 125
        assert result.stderr.count("--buffers=direct needs a CUDA-aware MPI") == 1
