"""Where the build is, and how tests start programs."""

import atexit
import os
import shutil
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("TEST_BUILD_DIR", ROOT / "build")).resolve()
GPURUN = BUILD / "launcher/gpurun"
INTERCEPT = BUILD / "src/preload/libgpurun-intercept.so"
OPENMPI5 = Path(os.environ.get("TEST_OPENMPI5", ROOT / ".tools/openmpi5"))
TIME_LIMIT = int(os.environ.get("TEST_TIME_LIMIT", "120"))
# Jobs find each other's GPU leases through TMPDIR, and the tests' jobs must not meet any others.
TMPDIR = tempfile.mkdtemp(prefix="t")
atexit.register(shutil.rmtree, TMPDIR, ignore_errors=True)


@dataclass(frozen=True)
class Mpi:
    """An installed MPI. `abi` is the suffix of the test programs built for it."""

    name: str
    abi: str
    launcher: str | None
    launcher_args: tuple
    env: dict

    def launch(self, ranks):
        """The words that start `ranks` ranks without gpurun."""
        return [self.launcher, *self.launcher_args, "-n", str(ranks)]


_OPENMPI_ARGS = ("--oversubscribe", "--bind-to", "none")
MPIS = {
    mpi.name: mpi
    for mpi in (
        Mpi("openmpi", "openmpi", shutil.which("mpirun.openmpi"), _OPENMPI_ARGS, {}),
        Mpi(
            "openmpi5",
            "openmpi",
            shutil.which(OPENMPI5 / "bin/mpirun"),
            _OPENMPI_ARGS,
            {"LD_LIBRARY_PATH": str(OPENMPI5 / "lib")},
        ),
        Mpi("mpich", "mpich", shutil.which("mpiexec.hydra"), (), {}),
    )
}


def _in_tools(name, folder, env):
    """scripts/setup puts these MPIs in .tools/, and the build links some test programs for each."""
    return Mpi(name, name, shutil.which(ROOT / ".tools" / folder / "bin/mpiexec.hydra"), (), env)


_ON_LOOPBACK = {"FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo", "HYDRA_IFACE": "lo"}
_INTEL = _ON_LOOPBACK | {"I_MPI_HYDRA_IFACE": "lo", "I_MPI_THREAD_YIELD": 2, "I_MPI_SPIN_COUNT": 1}
OTHER_MPIS = {
    mpi.name: mpi
    for mpi in (
        _in_tools("mpich5", "mpich5", _ON_LOOPBACK),
        _in_tools("standard", "mpich5", _ON_LOOPBACK),
        _in_tools("mvapich", "mvapich", _ON_LOOPBACK),
        _in_tools("intel", "intelmpi", _INTEL),
        _in_tools("intel-standard", "intelmpi", _INTEL),
    )
}


def environment(*layers):
    """This process's variables less gpurun's and the site's, with `layers` on top. Library paths add up."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("GPURUN_")}
    env |= {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_btl_tcp_if_include": "lo",
        "OMPI_MCA_oob_tcp_if_include": "lo",
        "OMPI_MCA_mpi_yield_when_idle": "1",
        # Loading PSM's libraries takes most of a small job's time.
        "OMPI_MCA_mtl": "^ofi,psm,psm2",
        "UCX_NET_DEVICES": "lo",
        "TMPDIR": TMPDIR,
        "GPURUN_SITE_DIR": str(BUILD / "no-site"),
        "XDG_CONFIG_HOME": str(BUILD / "no-home"),
    }
    for layer in layers:
        for name, value in layer.items():
            if value is None:
                env.pop(name, None)
            elif name == "LD_LIBRARY_PATH" and env.get(name):
                env[name] = f"{value}:{env[name]}"
            else:
                env[name] = str(value)
    return env


def fake_gpus(count=4):
    """The layer that puts the stand-in CUDA driver and NVML in place of any real ones."""
    folders = f"{BUILD}/tests/fakes/cuda:{BUILD}/tests/fakes/nvml"
    return {"LD_LIBRARY_PATH": folders, "FAKE_GPUS": count, "CUDA_VISIBLE_DEVICES": None}


def has_real_gpu():
    return bool(shutil.which("nvidia-smi")) and "GPU 0" in run(["nvidia-smi", "-L"]).stdout


def run(command, *layers, stdin="", timeout=TIME_LIMIT, cwd=None):
    """Runs `command` to its end. At the time limit its process group is ended and the test fails."""
    words = [str(word) for word in command]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        words, env=environment(*layers), cwd=cwd, text=True, errors="replace", start_new_session=True, **pipes
    ) as process:
        try:
            out, err = process.communicate(stdin, timeout)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGTERM)
            try:
                out, err = process.communicate(timeout=10)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                out = err = ""
            raise AssertionError(f"{words} ran for over {timeout} s\n{out}\n{err}") from None
    return subprocess.CompletedProcess(words, process.returncode, out, err)


def gpurun(arguments, *layers, **options):
    return run([GPURUN, *arguments], *layers, **options)
