"""The life of the job's MPS daemon, with a stand-in for NVIDIA's control program."""

import os
import shutil
from contextlib import ExitStack

import pytest

from harness import GPURUN, ROOT, fake_gpus, gpurun, run
from jobs import Ranks, is_alive, values, wait_until

CONTROL = ROOT / "tests/fakes/mps/nvidia-cuda-mps-control"


@pytest.fixture
def ranks(tmp_path):
    return Ranks(tmp_path)


@pytest.fixture
def env(tmp_path):
    (tmp_path / "log").touch()
    path = f"{CONTROL.parent}:{os.environ['PATH']}"
    return fake_gpus() | {"PATH": path, "FAKE_MPS_LOG": tmp_path / "log", "TMPDIR": tmp_path}


def daemons(env):
    """The id and the GPU list of each that was started."""
    return [(int(line.split()[0]), line.split()[1]) for line in env["FAKE_MPS_LOG"].read_text().splitlines()]


def test_one_daemon_serves_the_job_and_ends_with_it(mpi, env, ranks):
    result = gpurun(["--launcher", mpi.launcher, "--mps", "-n", "3", "--gpus", "1,3", *ranks.describe], env, mpi.env)
    described = ranks.described(result)
    ((daemon, gpus),) = daemons(env)
    assert not is_alive(daemon)
    (pipes,) = set(values(described, "CUDA_MPS_PIPE_DIRECTORY"))
    assert pipes.startswith(described[0]["env"]["GPURUN_JOB_DIR"])
    assert not os.path.exists(pipes)
    # The daemon numbers GPUs anew, so indexes would not do.
    assert [uuid[:6] for uuid in gpus.split(",")] == ["GPU-01", "GPU-03"]
    assert set(values(described, "CUDA_VISIBLE_DEVICES")) == set(gpus.split(","))


@pytest.mark.parametrize("driven", [True, False])
def test_daemon_ends_after_sigkill(mpi, env, ranks, driven):
    start = [GPURUN, "--launcher", mpi.launcher, "-n", "2"] if driven else [*mpi.launch(2), GPURUN]
    with ranks.running([*start, "--mps", *ranks.stubborn], 2, env, mpi.env) as job:
        ((daemon, _),) = daemons(env)
        assert is_alive(daemon)
        job.kill()
        wait_until(lambda: not is_alive(daemon))


@pytest.mark.parametrize("still_starting", [False, True])
def test_running_daemon_is_used_and_left_alone(env, ranks, tmp_path, still_starting):
    if still_starting:
        (tmp_path / "still-starting").touch()
    env |= {"CUDA_MPS_PIPE_DIRECTORY": tmp_path}
    assert run([CONTROL, "-d"], env).returncode == 0
    try:
        described = ranks.described(gpurun(["--mps", "-n", "2", *ranks.describe], env))
        assert values(described, "CUDA_MPS_PIPE_DIRECTORY") == [str(tmp_path)] * 2
        ((daemon, _),) = daemons(env)
        assert is_alive(daemon)
    finally:
        run([CONTROL], env, stdin="quit\n")


def test_users_own_pipe_folder_is_kept(env, ranks, tmp_path):
    result = gpurun(["--mps", "-n", "2", *ranks.describe], env, {"CUDA_MPS_PIPE_DIRECTORY": tmp_path / "pipes"})
    assert values(ranks.described(result), "CUDA_MPS_PIPE_DIRECTORY") == [str(tmp_path / "pipes")] * 2
    ((daemon, _),) = daemons(env)
    assert not is_alive(daemon)


@pytest.mark.parametrize("first_to_end", [0, 1])
def test_jobs_with_one_pipe_folder_keep_its_daemon_until_the_last_ends(env, tmp_path, first_to_end):
    env |= {"CUDA_MPS_PIPE_DIRECTORY": tmp_path / "pipes"}
    jobs = [Ranks(tmp_path / name) for name in ("starts", "joins")]
    with ExitStack() as stack:
        for ranks in jobs:
            ranks.folder.mkdir()
            stack.enter_context(ranks.running([GPURUN, "--mps", "-n", "2", *ranks.stubborn], 2, env))
        ((daemon, _),) = daemons(env)
        (folder,) = jobs[first_to_end].job_folders()
        jobs[first_to_end].release()
        wait_until(lambda: not folder.exists())
        assert is_alive(daemon)
    wait_until(lambda: not is_alive(daemon))


def test_daemon_that_fails_stops_the_job(env):
    result = gpurun(["--mps", "-n", "2", "echo", "ran"], env, {"FAKE_MPS_FAILS": "no licence"})
    assert (result.returncode, result.stdout) == (125, "")
    assert result.stderr.count("gpurun: error:") == 1
    assert "no licence" in result.stderr


@pytest.mark.skipif(bool(shutil.which(CONTROL.name)), reason="the real control program is installed")
def test_missing_control_program_is_named():
    result = gpurun(["--mps", "-n", "2", "true"], fake_gpus())
    assert result.returncode == 125
    assert "nvidia-cuda-mps-control is not in PATH" in result.stderr


def test_without_a_gpu_the_job_runs(env):
    result = gpurun(["--mps", "-n", "2", "true"], env, {"FAKE_GPUS": 0})
    assert (result.returncode, daemons(env), result.stderr.count("MPS is not started")) == (0, [], 1)


@pytest.mark.parametrize(
    ("words", "layer", "started"),
    [
        (["-n", "2"], {}, 0),
        (["-n", "2", "--gpus", "1"], {}, 1),
        (["-n", "3", "--gpus-per-rank", "2"], {}, 1),
        (["-n", "2"], {"FAKE_GPUS": 0}, 0),
    ],
)
def test_auto_starts_a_daemon_only_where_ranks_share_a_gpu(env, ranks, words, layer, started):
    result = gpurun(["--mps=auto", *words, *ranks.describe], env, layer)
    pipes = set(values(ranks.described(result), "CUDA_MPS_PIPE_DIRECTORY"))
    assert (len(daemons(env)), pipes == {None}, "MPS" in result.stderr) == (started, not started, False)


def test_auto_runs_the_job_without_a_daemon_that_fails(env, ranks):
    result = gpurun(["--mps=auto", "-n", "2", "--gpus", "1", *ranks.describe], env, {"FAKE_MPS_FAILS": "no licence"})
    assert values(ranks.described(result), "CUDA_MPS_PIPE_DIRECTORY") == [None, None]
    assert result.stderr.count("no licence") == 1


@pytest.mark.skipif(bool(shutil.which(CONTROL.name)), reason="the real control program is installed")
def test_auto_needs_no_control_program():
    result = gpurun(["--mps=auto", "--verbose", "-n", "2", "true"], fake_gpus(1))
    assert (result.returncode, result.stderr.count("is not in PATH")) == (0, 1)
