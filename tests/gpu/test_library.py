"""libgpurun on a real GPU."""

import pytest

from harness import BUILD, run
from library import column, library_user, ranks_of, under_gpurun

pytestmark = pytest.mark.usefixtures("real_gpu")
STAGED = {"GPURUN_BUFFERS_MODE": "staged"}


@pytest.mark.parametrize("steps", ["bind init", "init bind", "cuda init bind"])
def test_a_rank_uses_the_gpu_it_was_bound_to_and_guards_stage(mpi, steps):
    ranks = ranks_of(mpi, f"{steps} info guards", STAGED)
    assert [rank["gpu_in_use"].lower() for rank in ranks] == column(ranks, "gpu")
    assert {(rank["intercepted"], rank["buffers"], rank["guard_copies"]) for rank in ranks} == {(0, "staged", 1)}


@pytest.mark.parametrize("support", [{}, {"OMPI_MCA_opal_cuda_support": "true"}], ids=["as-installed", "turned-on"])
def test_guards_copy_only_where_the_mpi_cannot(mpi, support):
    if support and mpi.name != "openmpi5":
        pytest.skip(f"{mpi.name} has no CUDA support to turn on")
    for rank in ranks_of(mpi, "bind cuda init info guards", support):
        assert rank["guard_copies"] == (rank["buffers"] == "staged")
        assert rank["cuda_aware"] or rank["buffers"] == "staged"
        assert rank["cuda_aware"] or not support


def test_under_the_command_guards_leave_the_work_to_it(mpi):
    ranks = ranks_of(mpi, "bind init info guards", launch=under_gpurun(mpi))
    assert {(rank["bound_before"], rank["intercepted"], rank["guard_copies"]) for rank in ranks} == {(1, 1, 0)}
    assert [rank["gpu_in_use"].lower() for rank in ranks] == column(ranks, "gpu")


def test_linking_the_interceptor_cures_the_crash(mpi):
    if not ranks_of(mpi, "cuda init info")[0]["cuda_aware"]:
        assert run([*mpi.launch(2), library_user(mpi), "init", "unguarded"], mpi.env).returncode != 0
    ranks = ranks_of(mpi, "bind init info unguarded", linked=True)
    assert (column(ranks, "intercepted"), column(ranks, "sum")) == ([1, 1], [3, 3])


@pytest.mark.parametrize("mpi", ["openmpi", "openmpi5"], indirect=True)
def test_the_guard_example_on_memory_from_the_cuda_runtime(mpi):
    result = run([*mpi.launch(2), BUILD / "examples/library/guarded-sum-cuda"], mpi.env)
    assert sorted(result.stdout.splitlines()) == ["rank 0: sum 3", "rank 1: sum 3"], result
