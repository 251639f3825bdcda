"""`--mps` with NVIDIA's own daemon."""

import os
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from harness import GPURUN, MPIS, gpurun, run
from jobs import Ranks, is_alive, wait_until

CONTROL = "nvidia-cuda-mps-control"

# Uses the GPU, prints whether the driver says that MPS serves it, and runs the rest of its arguments as Python.
CLIENT = """
import ctypes, sys
cuda, context, memory, enabled = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_uint64(), ctypes.c_int()
def call(name, *arguments):
    status = getattr(cuda, name)(*arguments)
    assert status == 0, f"{name}: {status}"
call("cuInit", 0)
call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
call("cuCtxSetCurrent", context)
call("cuMemAlloc_v2", ctypes.byref(memory), ctypes.c_size_t(4096))
call("cuMemsetD8_v2", memory, 1, ctypes.c_size_t(4096))
call("cuCtxSynchronize")
MPS_ENABLED = 133
call("cuDeviceGetAttribute", ctypes.byref(enabled), MPS_ENABLED, 0)
sys.stdout.write(f"mps={enabled.value}\\n")
sys.stdout.flush()
if sys.argv[1:]:
    sys.argv = sys.argv[1:]
    exec(sys.argv[0])
"""
USE_GPU = [sys.executable, "-c", CLIENT]


def mps_processes():
    """Control daemons and servers."""
    found = set()
    for name in Path("/proc").glob("[0-9]*/comm"):
        with suppress(OSError):
            if name.read_text().startswith("nvidia-cuda-mps") and is_alive(name.parent.name):
                found.add(int(name.parent.name))
    return found


@pytest.fixture(autouse=True)
def no_daemon_yet(real_gpu):
    if not shutil.which(CONTROL):
        pytest.skip(f"{CONTROL} is not installed")
    if mps_processes():
        pytest.skip("an MPS daemon is running already")


def test_ranks_run_under_mps_only_when_asked():
    assert gpurun(["-n", "2", *USE_GPU]).stdout.split() == ["mps=0"] * 2
    result = gpurun(["-n", "2", "--mps", *USE_GPU])
    assert (result.returncode, result.stdout.split()) == (0, ["mps=1"] * 2), result.stderr
    assert not mps_processes()


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL], ids=lambda stop: stop.name)
@pytest.mark.parametrize("start", [[GPURUN, "-n", "2"], [*MPIS["openmpi"].launch(2), GPURUN]], ids=["gpurun", "mpirun"])
def test_no_daemon_is_left_after_a_signal(tmp_path, start, stop):
    ranks = Ranks(tmp_path)
    code_and_arguments = ranks.wait[ranks.wait.index("-c") + 1 :]
    with ranks.running([*start, "--mps", *USE_GPU, *code_and_arguments], 2) as job:
        (folder,) = ranks.job_folders()
        assert len(mps_processes()) >= 2
        os.killpg(job.pid, stop)
        ranks.wait_until_gone()
        wait_until(lambda: not mps_processes() and not folder.exists())


def test_running_daemon_is_used_and_left_alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mps")
    own = {"CUDA_MPS_PIPE_DIRECTORY": folder, "CUDA_MPS_LOG_DIRECTORY": folder}
    assert run(["sh", "-c", f"{CONTROL} -d >/dev/null 2>&1 </dev/null"], own).returncode == 0
    try:
        wait_until(lambda: run([CONTROL], own, stdin="get_server_list\n").returncode == 0)
        assert gpurun(["-n", "2", "--mps", *USE_GPU], own).stdout.split() == ["mps=1"] * 2
        assert run([CONTROL], own, stdin="get_server_list\n").stdout.strip().isdigit()
    finally:
        run([CONTROL], own, stdin="quit\n")
        wait_until(lambda: not mps_processes())
