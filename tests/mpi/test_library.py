"""libgpurun in real MPI jobs, on stand-in GPUs."""

import json
import os
import re

import pytest

from harness import BUILD, MPIS, ROOT, fake_gpus, gpurun, run
from library import column, library_user, ranks_of, under_gpurun

LIBRARY = BUILD / "src/api/libgpurun.so.1"


@pytest.fixture
def gpus(tmp_path):
    return fake_gpus(2) | {"TMPDIR": tmp_path}


@pytest.fixture
def plan(gpus):
    return json.loads(gpurun(["plan", "-n", 2, "--json"], gpus).stdout)["nodes"][0]["ranks"]


@pytest.fixture
def any_mpi():
    """The quickest to start."""
    return next(mpi for mpi in reversed(MPIS.values()) if mpi.launcher)


def expand(cpus):
    spans = [[int(end) for end in span.split("-")] for span in cpus.split(",")]
    return [cpu for span in spans for cpu in range(span[0], span[-1] + 1)]


def assert_placed_as_planned(ranks, plan):
    assert (column(ranks, "rank"), column(ranks, "local_rank"), column(ranks, "local_size")) == ([0, 1], [0, 1], [2, 2])
    for rank, planned in zip(ranks, plan, strict=True):
        assert rank["cpus"] == planned["cpus"]
        assert [int(cpu) for cpu in rank["affinity"].split()] == expand(planned["cpus"])
        assert expand(rank["numa"]) == planned["numa"]
        assert rank["gpu"] == rank["gpu_in_use"].lower() == planned["gpus"][0]["pci"]


@pytest.mark.parametrize(
    ("steps", "devices"), [("bind init", [0, 0]), ("init bind", [0, 0]), ("cuda init bind", [0, 1])]
)
def test_binding_follows_the_plan_whenever_it_is_done(mpi, gpus, plan, steps, devices):
    ranks = ranks_of(mpi, f"{steps} info guards", gpus)
    assert_placed_as_planned(ranks, plan)
    assert (column(ranks, "device"), column(ranks, "bound_before")) == (devices, [0, 0])
    assert {(rank["cuda_aware"], rank["intercepted"], rank["buffers"], rank["guard_copies"]) for rank in ranks} == {
        (0, 0, "staged", 1)
    }


def test_under_the_command_it_reports_the_binding_that_is_there(mpi, gpus, plan):
    ranks = ranks_of(mpi, "bind init info guards", gpus, launch=under_gpurun(mpi))
    assert_placed_as_planned(ranks, plan)
    assert {(rank["bound_before"], rank["intercepted"], rank["guard_copies"]) for rank in ranks} == {(1, 1, 0)}


def test_the_commands_flags_are_not_undone(any_mpi, gpus):
    cpu = max(os.sched_getaffinity(0))
    launch = under_gpurun(any_mpi, "--cpus", cpu, "--visible=shared")
    ranks = ranks_of(any_mpi, "bind", gpus, launch=launch)
    assert (column(ranks, "cpus"), column(ranks, "device")) == ([str(cpu)] * 2, [0, 1])


def test_the_sites_settings_and_profiles_apply(any_mpi, gpus, tmp_path):
    (tmp_path / "config.toml").write_text('[profile.mine]\nmatch.app = "library-user-*"\nplace.visible = "shared"\n')
    assert column(ranks_of(any_mpi, "bind", gpus, {"GPURUN_SITE_DIR": tmp_path}), "device") == [0, 1]


def test_without_a_launcher_or_a_gpu_it_is_one_rank(any_mpi):
    result = run([library_user(any_mpi), "bind"], fake_gpus(2), {"CUDA_VISIBLE_DEVICES": ""})
    seen = json.loads(result.stdout)
    assert (seen["rank"], seen["local_size"], seen["device"], seen["gpu"]) == (0, 1, -1, "")


@pytest.mark.parametrize(
    ("steps", "settings", "complaint"),
    [
        ("bind", {"GPURUN_PLACE_BIND": "nearr"}, "near"),
        ("bind", {"GPURUN_PLACE_GPUS_PER_RANK": 3}, "GPU"),
        ("info", {}, "MPI_Init"),
        ("init guards", {"GPURUN_BUFFERS_MODE": "direct"}, "direct"),
    ],
)
def test_a_failure_is_returned_to_the_program(any_mpi, gpus, steps, settings, complaint):
    result = run([*any_mpi.launch(1), library_user(any_mpi), *steps.split()], any_mpi.env, gpus, settings)
    assert re.search(f"library-user: .*{complaint}", result.stderr), result


def test_guards_work_without_pinned_memory(any_mpi, gpus):
    ranks = ranks_of(any_mpi, "bind init guards", gpus, {"GPURUN_BUFFERS_POOL_LIMIT": 0})
    assert column(ranks, "guard_copies") == [1, 1]


def test_linking_the_interceptor_after_the_mpi_stages_without_a_preload(mpi, gpus):
    plain = run([*mpi.launch(2), library_user(mpi), "init", "unguarded"], mpi.env, gpus)
    assert plain.returncode != 0 and '"sum"' not in plain.stdout
    for launch in (mpi.launch(2), under_gpurun(mpi)):
        ranks = ranks_of(mpi, "bind init info unguarded", gpus, launch=launch, linked=True)
        assert (column(ranks, "intercepted"), column(ranks, "sum")) == ([1, 1], [3, 3])


def test_a_profiler_still_sees_the_calls_of_a_program_that_links_the_interceptor(mpi, gpus):
    profiled = ["env", f"LD_PRELOAD={BUILD}/tests/programs/retry/liballreduce-profiler.so"]
    result = run([*mpi.launch(2), *profiled, library_user(mpi, linked=True), "init", "unguarded"], mpi.env, gpus)
    assert (result.stdout.count('"sum": 3'), result.stderr.count("profiled")) == (2, 2), result


def test_it_exports_its_api_and_nothing_else():
    declared = re.findall(r"GPURUN_API [^(]*\b(gpurun_\w+)\(", (ROOT / "include/gpurun/gpurun.h").read_text())
    exported = run(["nm", "-D", "--defined-only", "--format=just-symbols", LIBRARY]).stdout.split()
    assert set(exported) == {f"{name}@@GPURUN_1" for name in declared} | {"GPURUN_1"}
    dynamic = run(["readelf", "-d", LIBRARY]).stdout
    assert "soname: [libgpurun.so.1]" in dynamic
    assert not re.search(r"NEEDED.*(mpi|cuda|ucp|fabric)", dynamic)


def test_the_fortran_module_has_the_headers_constants():
    def constants(path):
        return dict(re.findall(r"\b(GPURUN_\w+) = (\d+)", (ROOT / path).read_text()))

    assert constants("src/api/gpurun.f90") == constants("include/gpurun/gpurun.h") != {}


def test_the_fortran_module(gpus):
    program = BUILD / "tests/programs/retry/module-user"
    if not program.exists():
        pytest.skip("there was no Fortran compiler")
    assert run([program], gpus).stdout.splitlines() == [
        f"version {gpurun(['--version']).stdout.split()[-1]}",
        "early 2 T",
        "placement 0 0 1 0 0000:a0:00.0",
        "guard 0 12",
        "retry 0 3",
        "policy 0 10 10 2",
        "limit 6 5",
    ]
