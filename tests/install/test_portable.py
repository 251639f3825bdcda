"""The wheel and the tarball: built with conda-forge's compilers and CUDA 12, and run under glibc 2.28."""

import json
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from buffer_jobs import PROGRAMS, SOUND_MPI
from harness import BUILD, MPIS, OTHER_MPIS, ROOT, fake_gpus, run
from transports import assert_cured_by_retry

CONDA = ROOT / ".tools/conda"
OLD_GLIBC = CONDA / "x86_64-conda-linux-gnu/sysroot/lib64"
OLD_BUILD = ROOT / "build-conda"
AS_A_USER = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if os.geteuid() == 0 else []


def succeed(command, *layers, **options):
    result = run(command, *layers, timeout=3000, **options)
    assert result.returncode == 0, f"{result.args}\n{result.stdout[-4000:]}\n{result.stderr[-4000:]}"
    return result.stdout


@pytest.fixture(scope="module")
def dist(request):
    if not request.config.getoption("--all") or not shutil.which("micromamba"):
        pytest.skip("needs --all and micromamba")
    succeed([ROOT / "packaging/build-wheel"])
    return ROOT / "dist"


@pytest.fixture(scope="module")
def venv(dist):
    """Made by an ordinary user with no compiler in PATH, outside the checkout."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        wheel = shutil.copy(*dist.glob("gpurun-*-manylinux_2_28_x86_64.whl"), folder)
        user = [*AS_A_USER, "env", "-i", f"HOME={folder}", "PATH=/nonexistent"]
        succeed([*user, "/usr/bin/python3", "-m", "venv", folder / "venv"], cwd=folder)
        succeed([*user, folder / "venv/bin/pip", "install", "--no-index", wheel], cwd=folder)
        assert succeed([*user, folder / "venv/bin/gpurun", "exec", "/bin/echo", "runs"], cwd=folder) == "runs\n"
        yield folder / "venv"


def binaries(prefix):
    files = [prefix / "bin/gpurun", *prefix.glob("lib/libgpurun*.so*"), *prefix.glob("lib/gpurun/*")]
    return [file for file in files if file.is_file() and file.suffix != ".a"]


def random_programs(prefix, mpi, program, *layers):
    report = Path(tempfile.mkdtemp(dir=prefix)) / "report.json"
    words = [prefix / "bin/gpurun", "--launcher", mpi.launcher, f"--report={report}", "-n", 2, program, 1, 200, 40000]
    assert "200 programs agree" in succeed(words, mpi.env, SOUND_MPI, *layers)
    assert all(json.loads(report.read_text())["ranks"][0]["bytes"].values())


def test_it_needs_only_glibc_and_no_python(venv):
    assert (venv / "bin/gpurun").read_bytes().startswith(b"\x7fELF")
    found = {name for file in binaries(venv) for name in re.findall(r"=> (\S+)", succeed(["ldd", file]))}
    outside = {Path(name).name for name in found if not name.startswith(str(venv))}
    assert all(re.fullmatch(r"lib(c|m|dl|rt|pthread)\.so\.\d", name) for name in outside), outside
    assert any("hwloc" in name for name in found)


@pytest.mark.parametrize("mpi", [*MPIS, "standard"], indirect=True)
def test_each_back_end_moves_device_buffers(venv, mpi):
    random_programs(venv, mpi, PROGRAMS / f"differential-{mpi.abi}", fake_gpus())


def test_a_program_builds_with_its_library(venv, tmp_path):
    flags = succeed(["pkg-config", "--cflags", "--libs", "gpurun"], {"PKG_CONFIG_PATH": venv / "lib/pkgconfig"})
    succeed(["mpicc.openmpi", ROOT / "examples/library/bind.c", *flags.split(), "-o", tmp_path / "bind"])
    assert "GPU 0000:a0:00.0" in succeed([*MPIS["openmpi"].launch(1), tmp_path / "bind"], fake_gpus())


def test_the_tarball_is_a_module(dist, tmp_path):
    succeed(["tar", "-C", tmp_path, "-xf", *dist.glob("gpurun-*.tar.gz")])
    (prefix,) = tmp_path.iterdir()
    script = 'eval "$(modulecmd sh load gpurun)"; command -v gpurun; gpurun config pyfr'
    output = succeed(["sh", "-ec", script], {"MODULEPATH": prefix / "share/gpurun/modulefiles"})
    assert output.startswith(f"{prefix}/bin/gpurun\n") and f"{prefix}/share/gpurun/profiles/pyfr.toml" in output


def test_the_kernels_reach_from_v100_to_blackwell(venv):
    image = ROOT / "build-wheel/src/device/cuda/kernels.fatbin"
    assert image.read_bytes() in (venv / "lib/gpurun/backend-openmpi.so").read_bytes()
    listed = succeed([CONDA / "bin/cuobjdump", "--list-elf", "--list-ptx", image])
    assert set(re.findall(r"sm_(\d+)\.cubin", listed)) == {"70", "80", "90", "100", "120"}
    assert re.findall(r"sm_(\d+)\.ptx", listed) == ["70"]


def use_old_glibc(program):
    """Its libraries are then loaded by that glibc too."""
    patchelf = CONDA / "bin/patchelf"
    paths = f"{OLD_GLIBC}:{succeed([patchelf, '--print-rpath', program]).strip()}"
    succeed([patchelf, "--set-interpreter", OLD_GLIBC / "ld-linux-x86-64.so.2", program])
    succeed([patchelf, "--force-rpath", "--set-rpath", paths, program])
    for name in ("dl.so.2", "pthread.so.0", "rt.so.1", "m.so.6", "util.so.1"):
        succeed([patchelf, "--add-needed", f"lib{name}", program])


@pytest.fixture(scope="module")
def old(venv, tmp_path_factory):
    """The installation, test programs and stand-ins, all on glibc 2.28. They are built as without root."""
    folder = tmp_path_factory.mktemp("old")
    shutil.copytree(venv, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("python*", "lib64"))
    programs = ["retry/rank-sum-openmpi", "retry/rank-sum-mpich", "buffers/differential-mpich"]
    targets = [f"tests/programs/{name}" for name in programs]
    tools = {"PATH": f"{CONDA}/bin:{os.environ['PATH']}"}
    if not (OLD_BUILD / "build.ninja").exists():
        succeed([CONDA / "bin/meson", "setup", "--native-file", CONDA / "native.ini", OLD_BUILD], tools, cwd=ROOT)
    fakes = ["tests/fakes/cuda/libcuda.so.1", "tests/fakes/nvml/libnvidia-ml.so.1"]
    succeed([CONDA / "bin/ninja", "-C", OLD_BUILD, *targets, *fakes], tools)
    for program in [folder / "bin/gpurun", *(shutil.copy(OLD_BUILD / target, folder) for target in targets)]:
        use_old_glibc(program)
        loaded = succeed([program], {"LD_TRACE_LOADED_OBJECTS": 1})
        assert f"libc.so.6 => {OLD_GLIBC}" in loaded
    return folder


def old_gpus():
    return {
        name: str(value).replace(str(BUILD), str(OLD_BUILD)) if value else value for name, value in fake_gpus().items()
    }


def old_job(old, mpi, *wrapper):
    program = old / ("rank-sum-openmpi" if mpi.name == "openmpi5" else "rank-sum-mpich")
    return [old / "bin/gpurun", "--launcher", mpi.launcher, "-n", 2, *wrapper, program]


@pytest.mark.parametrize("mpi", ["openmpi5", "mpich5"], indirect=True)
def test_libfabric_is_retried_on_old_glibc(old, mpi, libfabric_fault, tmp_path):
    assert_cured_by_retry(old_job(old, mpi, *libfabric_fault.wrapper), libfabric_fault, tmp_path, mpi.env)


@pytest.mark.parametrize("mpi", ["openmpi5", "mpich5"], indirect=True)
def test_ucx_is_retried_on_old_glibc(old, mpi, ucx_fault, tmp_path):
    assert_cured_by_retry(old_job(old, mpi), ucx_fault, tmp_path, mpi.env)


def test_device_buffers_move_on_old_glibc(old):
    random_programs(old, OTHER_MPIS["mpich5"], old / "differential-mpich", old_gpus())
