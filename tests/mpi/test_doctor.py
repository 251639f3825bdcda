"""Each of the doctor's checks, with its fault made to happen: for real, or on stand-ins where it takes a GPU."""

import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from doctor_report import FAMILIES, IDS, PROGRAMS, broken_families, doctor, expect
from harness import GPURUN, INTERCEPT, MPIS, fake_gpus, gpurun, run

NO_GPU = fake_gpus(0)
# With no launcher to be found, no job runs, which keeps the tests of other checks short.
NO_JOBS = {"PATH": "/no/such"}
STAND_INS = {"LD_LIBRARY_PATH": PROGRAMS}
FORBID_CMA = PROGRAMS / "forbid-cma"


def app(mpi):
    return PROGRAMS / f"large-message-{mpi.abi}"


def installed(name):
    if not MPIS[name].launcher:
        pytest.skip(f"{name} is not installed")
    return MPIS[name]


@pytest.fixture
def openmpi():
    return installed("openmpi")


@pytest.fixture
def mpich():
    return installed("mpich")


def in_private_mounts(script):
    """The words that run a command after `script`, in a mount namespace of its own."""
    if run(["unshare", "--mount", "true"]).returncode != 0:
        pytest.skip("needs root, for a mount namespace")
    return [shutil.which("unshare"), "--mount", "/bin/sh", "-ec", f'(PATH={os.defpath}; {script}); exec "$@"', "sh"]


def test_the_report_for_people_leaves_nothing_behind(tmp_path):
    result = gpurun(["doctor"], NO_GPU, {"TMPDIR": tmp_path}, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    assert [line.split()[1] for line in result.stdout.splitlines() if not line.startswith(" ")] == IDS
    assert "a job of two ranks ran" in result.stdout
    assert list(tmp_path.iterdir()) == []


def test_an_interrupted_doctor_leaves_nothing_behind(mpich, tmp_path):
    launcher = tmp_path / "mpiexec.hydra"
    launcher.write_text(f'#!/bin/sh\nkill "$(cat {tmp_path}/id)"\nsleep 1\n')
    launcher.chmod(0o755)
    (tmp_path / "scratch").mkdir()
    command = ["sh", "-c", f'echo $$ > {tmp_path}/id; exec "$@"', "sh", GPURUN, "doctor", "--launcher", launcher]
    result = run([*command, app(mpich)], NO_GPU, {"TMPDIR": tmp_path / "scratch"})
    assert (result.returncode, result.stdout) == (-signal.SIGTERM, "")
    assert list((tmp_path / "scratch").iterdir()) == []


def test_inside_a_rank_of_another_job(mpi):
    expect(doctor([app(mpi)], NO_GPU, mpi.env, under=mpi.launch(1))["mpi"], "ok", "they match")


def test_the_program_is_not_run_and_its_name_stays_text(tmp_path):
    program = tmp_path / "it's; $(app"
    program.write_text(f"#!/bin/sh\n: > {tmp_path}/ran\n")
    program.chmod(0o755)
    checks = doctor([program], fake_gpus(), NO_JOBS, {"FAKE_EXCLUSIVE": 1})
    assert "$(app" in checks["gpu"]["remedy"]
    assert not (tmp_path / "ran").exists()
    assert gpurun(["doctor", tmp_path / "missing"]).returncode == 127


@pytest.mark.parametrize(
    ("arguments", "variables", "status", "word", "remedy"),
    [
        ([], {}, "ok", "4 x", ""),
        ([], {"FAKE_GPUS": 0}, "warn", "no GPU", "--gpus"),
        (["--require-gpu"], {"FAKE_GPUS": 0}, "fail", "no GPU", "--gpus"),
        ([], {"FAKE_NVML_INIT": 9}, "warn", "does not answer", "modprobe nvidia"),
        ([], {"FAKE_NVML_INIT": 18}, "fail", "mismatch", "reboot"),
        ([], {"FAKE_CUDA_FAIL": "cuDeviceGetCount"}, "fail", "CUDA does not start", "nvidia-modprobe"),
        ([], {"CUDA_VISIBLE_DEVICES": ""}, "warn", "hides 4 of the 4", "unset CUDA_VISIBLE_DEVICES"),
        ([], {"CUDA_VISIBLE_DEVICES": "1"}, "warn", "hides 3 of the 4", "unset CUDA_VISIBLE_DEVICES"),
        ([], {"CUDA_VISIBLE_DEVICES": "1", "PBS_NODEFILE": "/dev/null"}, "ok", "scheduler", ""),
        ([], {"CUDA_VISIBLE_DEVICES": "0,7"}, "fail", "'7'", "unset CUDA_VISIBLE_DEVICES"),
        ([], {"CUDA_VISIBLE_DEVICES": "0-3"}, "fail", "range", "unset CUDA_VISIBLE_DEVICES"),
        ([], {"FAKE_EXCLUSIVE": 1}, "warn", "exclusive", "--mps"),
        ([], {"FAKE_EXCLUSIVE": 1, "FAKE_CUDA_MPS": 1}, "ok", "a daemon is running", ""),
        ([], {"FAKE_MIG": "1:3"}, "ok", "MIG: 3", ""),
        ([], {"FAKE_GPUS": 1, "FAKE_MIG": "0:0"}, "fail", "MIG is on", "nvidia-smi mig"),
        ([], {"CUDA_MPS_PIPE_DIRECTORY": "/no/such"}, "warn", "no daemon", "--mps"),
        (["--mps"], {}, "fail", "nvidia-cuda-mps-control", "--mps=false"),
    ],
)
def test_gpu(arguments, variables, status, word, remedy):
    expect(doctor(arguments, fake_gpus(), NO_JOBS, variables)["gpu"], status, word, remedy=remedy)


def test_a_driver_that_crashes_fails_only_its_own_check():
    checks = doctor([], NO_GPU, STAND_INS, NO_JOBS)
    expect(checks["gpu"], "fail", "crashed")
    assert "memory" in checks["cma"]["detail"]


def test_mpi_finds_the_programs_library_and_launcher(mpi):
    checks = doctor([app(mpi)], NO_GPU, mpi.env)
    version = {"openmpi": "Open MPI v4", "openmpi5": "Open MPI v5", "mpich": "MPICH Version"}[mpi.name]
    expect(checks["mpi"], "ok", "they match", version)
    built = "yes" if mpi.name == "openmpi5" else "no"
    expect(checks["cuda-aware"], "skip", f"built: {built}", "turned on: no", "tested: no")


def test_mpi_with_another_mpis_launcher(openmpi, mpich):
    check = doctor(["--launcher", openmpi.launcher, app(mpich)], NO_GPU)["mpi"]
    expect(check, "fail", "do not match", remedy="--launcher auto")


def test_mpi_whose_ranks_do_not_find_each_other(mpich, tmp_path):
    launcher = tmp_path / "mpiexec.hydra"
    launcher.write_text('#!/bin/sh\nwhile [ "$1" != -n ]; do shift; done\nshift 2\n"$@" && "$@"\n')
    launcher.chmod(0o755)
    expect(doctor(["--launcher", launcher, app(mpich)], NO_GPU)["mpi"], "fail", "two unconnected jobs")


def test_mpi_that_does_not_start(openmpi):
    checks = doctor([app(openmpi)], NO_GPU, {"OMPI_MCA_pml": "misspelled"})
    expect(checks["mpi"], "fail", "a job of two ranks failed")
    expect(checks["cuda-aware"], "skip")


def test_mpi_that_is_not_installed(openmpi, tmp_path):
    program = tmp_path / "app"
    program.write_bytes(app(openmpi).read_bytes().replace(b"libmpi.so.40", b"libmpi.so.77"))
    program.chmod(0o755)
    expect(doctor([program], NO_GPU)["mpi"], "fail", "libmpi.so.77", remedy="LD_LIBRARY_PATH")
    expect(doctor([], NO_GPU, NO_JOBS)["mpi"], "fail", "no mpirun")


def test_mpi_that_is_linked_statically(mpich, tmp_path):
    # A static MPI is known by the names in its messages.
    source = '#include <stdio.h>\nint main(void) { return puts("MPIR_Err_create_code"); }'
    assert run(["gcc", "-xc", "-", "-o", tmp_path / "app"], stdin=source).returncode == 0
    checks = doctor([tmp_path / "app"], NO_GPU)
    expect(checks["mpi"], "warn", "linked statically")
    expect(checks["cuda-aware"], "skip")


def test_cuda_aware_on_an_mpi_that_is_not(mpi, tmp_path):
    checks = doctor([app(mpi)], fake_gpus(), mpi.env, {"TMPDIR": tmp_path})
    expect(checks["cuda-aware"], "warn", "turned on: no", "only under gpurun", remedy="gpurun -n 2")
    assert set(broken_families(checks["cuda-aware"])) == FAMILIES
    assert broken_families(checks["cuda-aware"], "under gpurun") == {}
    assert list(tmp_path.iterdir()) == []


def test_cuda_aware_fails_where_the_settings_leave_the_program_unserved(openmpi):
    check = doctor(["--no-preload", app(openmpi)], fake_gpus())["cuda-aware"]
    expect(check, "fail", "present settings", remedy="GPURUN_LAUNCH_PRELOAD=true")


@pytest.mark.parametrize(
    ("fault", "outcome"),
    [
        ("crash", "crash (Segmentation fault)"),
        ("wrong", "wrong data"),
        ("hang", "no answer within the time limit"),
        ("", None),
    ],
)
@pytest.mark.slow
def test_cuda_aware_names_the_one_broken_family(mpich, fault, outcome):
    aware = {"LD_PRELOAD": f"{PROGRAMS}/libfaulty-mpi.so:{INTERCEPT}", "GPURUN_BUFFERS_MODE": "staged", "FAULT": fault}
    check = doctor([app(mpich)], fake_gpus(), aware)["cuda-aware"]
    assert broken_families(check) == ({"MPI_Iallreduce": outcome} if outcome else {})
    expect(check, "warn" if outcome else "ok", "built: yes", "turned on: yes")


def test_ucx_says_what_it_has():
    check = doctor([], NO_GPU, NO_JOBS, {"UCX_TLS": "self,tcp"})["ucx"]
    expect(check, "ok", "UCX 1.", "transports: self, tcp\n", "does not handle CUDA")
    expect(doctor([], fake_gpus(), NO_JOBS)["ucx"], "warn", "does not handle CUDA memory")


def test_ucx_names_the_variable_that_keeps_it_from_opening(tmp_path):
    (tmp_path / "file").touch()
    check = doctor([], NO_GPU, NO_JOBS, {"UCX_POSIX_DIR": tmp_path / "file"})["ucx"]
    expect(check, "warn", "ucp_worker_create", remedy="unset UCX_POSIX_DIR")
    check = doctor([], NO_GPU, NO_JOBS, {"UCX_TLS": "misspelled", "OMPI_MCA_pml": "ucx"})["ucx"]
    expect(check, "fail", "ucp_init", remedy="unset UCX_TLS")


@pytest.mark.parametrize("how", [[], ["--kill"]], ids=["refused", "killed"])
def test_cma_under_a_seccomp_filter(how):
    expect(doctor([], NO_GPU, NO_JOBS, under=[FORBID_CMA, *how])["cma"], "warn", "seccomp", remedy="SYS_PTRACE")


def test_cma_that_the_user_insists_on():
    chosen = {"OMPI_MCA_btl_vader_single_copy_mechanism": "cma"}
    expect(doctor([], NO_GPU, NO_JOBS, chosen, under=[FORBID_CMA])["cma"], "fail", remedy="unset OMPI_MCA")


def test_a_launch_turns_cma_off_where_it_is_forbidden(mpi):
    result = run([FORBID_CMA, GPURUN, "-n", "2", app(mpi)], NO_GPU, mpi.env)
    assert (result.returncode, result.stdout) == (0, "received 42\n"), result.stderr
    assert "Read -1" not in result.stderr


def test_without_gpurun_the_filter_breaks_open_mpi(openmpi):
    assert "Read -1, expected" in run([FORBID_CMA, *openmpi.launch(2), app(openmpi)]).stderr


@pytest.mark.slow
def test_a_launch_keeps_the_users_copy_path(tmp_path):
    def mechanism(under, *layers):
        command = [*under, GPURUN, "-n", "1", "printenv", "OMPI_MCA_btl_vader_single_copy_mechanism"]
        return run(command, NO_GPU, {"HOME": tmp_path}, *layers).stdout.strip()

    allowed = doctor([], NO_GPU, NO_JOBS)["cma"]["status"] == "ok"
    assert mechanism([]) == ("" if allowed else "none")
    assert mechanism([FORBID_CMA]) == "none"
    assert mechanism([FORBID_CMA], {"OMPI_MCA_btl_vader_single_copy_mechanism": "emulated"}) == "emulated"
    (tmp_path / ".openmpi").mkdir()
    (tmp_path / ".openmpi/mca-params.conf").write_text("btl_vader_single_copy_mechanism = emulated\n")
    assert mechanism([FORBID_CMA]) == ""


def test_memlock_with_a_lowered_limit():
    if 0 <= resource.getrlimit(resource.RLIMIT_MEMLOCK)[1] < 64 << 10:
        pytest.skip("needs a memlock limit of 64 KiB")
    hide_rdma = in_private_mounts("mount -t tmpfs none /sys/class") if Path("/sys/class/infiniband").exists() else []

    def memlock(limits, pool):
        under = [*hide_rdma, shutil.which("prlimit"), f"--memlock={limits}"]
        return doctor(["--pool-limit", pool], NO_GPU, NO_JOBS, under=under)["memlock"]

    expect(memlock("65536", "256M"), "warn", "64 KiB", remedy="limits.d")
    expect(memlock("4096:65536", "64K"), "warn", "4 KiB", remedy="ulimit -l hard")
    expect(memlock("65536", "64K"), "ok")


def test_memlock_on_an_rdma_node():
    under = in_private_mounts("mount -t tmpfs none /sys/class; mkdir -p /sys/class/infiniband/mlx5_0")
    expect(
        doctor([], NO_GPU, NO_JOBS, under=[*under, shutil.which("prlimit"), "--memlock=4096"])["memlock"],
        "fail",
        "RDMA",
    )


@pytest.mark.parametrize(
    ("options", "status", "word", "remedy"),
    [
        ("size=1g", "ok", "1 GiB free", ""),
        ("size=64m", "warn", "of 64 MiB", "--shm-size"),
        ("size=1m", "fail", "bus error", "--shm-size"),
        ("ro", "fail", "Read-only", "mount"),
    ],
)
def test_shm(options, status, word, remedy):
    under = in_private_mounts(f"mount -t tmpfs -o {options} none /dev/shm")
    # UCX would use some of the room.
    expect(doctor([], NO_GPU, NO_JOBS, {"UCX_TLS": "self"}, under=under)["shm"], status, word, remedy=remedy)


def test_hugepages_of_a_size_that_no_node_has():
    expect(doctor([], NO_GPU, NO_JOBS, {"HUGETLB_MORECORE": "no"})["hugepages"], "ok")
    check = doctor([], NO_GPU, NO_JOBS, {"HUGETLB_MORECORE": "yes", "HUGETLB_DEFAULT_PAGE_SIZE": "8K"})["hugepages"]
    expect(check, "warn", "8 KiB", remedy="unset HUGETLB_MORECORE")


@pytest.mark.parametrize(
    ("name", "value", "status"),
    [
        ("HUGETLB_MORECORE", "yes", "warn"),
        ("GLIBC_TUNABLES", "glibc.malloc.hugetlb=2", "warn"),
        ("UCX_SYSV_HUGETLB_MODE", "y", "fail"),
    ],
)
def test_hugepages_where_none_are_reserved(name, value, status):
    pools = [Path("/proc/sys/vm", file) for file in ("nr_hugepages", "nr_overcommit_hugepages")]
    if any(pool.exists() and int(pool.read_text()) > 0 for pool in pools):
        pytest.skip("this node has hugepages")
    expect(doctor([], NO_GPU, NO_JOBS, {name: value})["hugepages"], status, name, remedy=f"unset {name}")


@pytest.mark.parametrize(
    ("variables", "status", "words", "remedy"),
    [
        ({"FAKE_GDS": "real"}, "ok", ["real GPUDirect Storage", "nvidia-fs 2.17", "a batch read: works"], ""),
        ({"FAKE_GDS": "no-driver"}, "warn", ["compatibility mode", "nvidia-fs driver is not loaded"], "modprobe"),
        ({"FAKE_GDS": "no-file-system"}, "warn", ["compatibility mode", "file system"], "gdscheck"),
        ({"FAKE_GDS": "real", "CUFILE_FORCE_COMPAT_MODE": "true"}, "warn", ["compatibility mode"], "unset CUFILE"),
        ({"FAKE_GDS": "no-driver", "FAKE_GDS_FAULT": "batch"}, "warn", ["a batch read", "5022"], "MPI_File_read"),
        (
            {"FAKE_GDS": "no-driver", "FAKE_GDS_FAULT": "register"},
            "warn",
            ["cuFileHandleRegister", "5027"],
            "MPI_File_read",
        ),
        ({"FAKE_GDS_FAULT": "crash"}, "warn", ["reading a file", "crash"], "MPI_File_read"),
        (
            {"FAKE_GDS": "no-driver", "CUFILE_ALLOW_COMPAT_MODE": "false"},
            "warn",
            ["does not start", "5001"],
            "modprobe",
        ),
        ({"FAKE_GPUS": 0}, "skip", ["no GPU"], ""),
    ],
)
def test_gds(tmp_path, variables, status, words, remedy):
    if subprocess.run(["dd", "if=/dev/null", f"of={tmp_path}/direct", "oflag=direct"], capture_output=True).returncode:
        pytest.skip("the temporary folder's file system refuses O_DIRECT")
    (tmp_path / "direct").unlink()
    check = doctor([], STAND_INS, fake_gpus(), NO_JOBS, variables, cwd=tmp_path)["gds"]
    expect(check, status, *words, remedy=remedy)
    assert list(tmp_path.iterdir()) == []
