"""What gpurun says and does before any rank starts."""

import os
import shlex
import shutil
import signal
import sys

import pytest

from harness import GPURUN, INTERCEPT, MPIS, fake_gpus, gpurun, run
from jobs import Ranks, job_program, values, wait_until

SLURM_JOB = {"SLURM_JOB_ID": 9, "SLURM_PROCID": 0, "SLURM_LOCALID": 0, "SLURM_NTASKS": 3, "SLURM_JOB_NUM_NODES": 1}


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def stand_ins(tmp_path):
    """An srun and a flux that only answer questions."""
    script(tmp_path / "srun", "echo MPI plugin types are... none ${TYPES-pmi2 pmix}")
    script(tmp_path / "flux", 'case $1 in resource) echo "${RESOURCES-2 8}" ;; job) echo "$TASKMAP" ;; esac')
    return {"PATH": f"{tmp_path}:{os.environ['PATH']}"}


def dry_run(arguments, *layers):
    result = gpurun(["--dry-run", *arguments], fake_gpus(), *layers)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("\n") == 1
    return result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "no program is named"),
        (["-n", "2"], "no program is named"),
        (["exec"], "no program is named"),
        (["-n"], "-n needs a value"),
        *((["-n", count, "true"], "-n cannot be") for count in ("0", "-1", "two", "", "2.5", "99999999999")),
        (["--ranks-per-node=0", "true"], "--ranks-per-node cannot be"),
        (["--verbos", "true"], "Did you mean --verbose?"),
        (["--frobnicate", "true"], "--launcher-arg=--frobnicate true"),
        (["--dry-run=yes", "true"], "--dry-run takes no value"),
        (["--buffers", "stagd", "true"], "staged"),
        (["exec", "-n", "2", "true"], "gpurun exec has no option"),
        (["--launcher", "no-such-launcher", "true"], "is not found"),
        (["--launcher", "/bin/true", "true"], "not a launcher that gpurun can drive"),
        (["--host", "a", "--hostfile", "b", "true"], "both given"),
        (["--host", "", "true"], "names no host"),
        (["--host", "a;b", "true"], "is not a host name"),
        (["--host=-oOption", "true"], "is not a host name"),
        (["--host", "a:x", "true"], "is not a number of ranks"),
        (["--hostfile", "/no/such/file", "true"], "No such file"),
        (["--hostfile", "/", "true"], "Is a directory"),
        (["--hostfile", "/dev/zero", "true"], "at most 16 MiB"),
        (["--host", "a,b", "--ranks-per-node", "2", "-n", "5", "true"], "5 ranks do not fit on 2 nodes"),
        (["--ranks-per-node", "1", "-n", "2", "true"], "2 ranks do not fit on 1 node"),
        (["--report=/no/such/folder/r.json", "true"], "cannot write the report"),
        (["-n", "60000", "true"], "--oversubscribe"),
    ],
)
def test_bad_usage_is_explained(arguments, message):
    result = gpurun(arguments)
    assert (result.returncode, result.stdout) == (125, "")
    assert message in result.stderr
    assert all(line.startswith("gpurun:") for line in result.stderr.splitlines())


def test_help_and_version():
    assert "--retry-count N" in gpurun(["--help"]).stdout
    assert "Do not load gpurun's library into the program" in gpurun(["--help"]).stdout
    assert "--svg" in gpurun(["plan", "-h"]).stdout
    assert gpurun(["--version"]).stdout.startswith("gpurun 0.")


def test_program_that_cannot_be_run(tmp_path):
    (tmp_path / "plain").write_text("text")
    for name, status, message in [("absent", 127, "not found"), ("./plain", 126, "chmod +x"), ("/", 126, "folder")]:
        result = gpurun(["-n", "2", name], cwd=tmp_path)
        assert result.returncode == status
        assert result.stderr.count(message) == 1


def test_missing_library_is_named_once(tmp_path):
    program = tmp_path / "job"
    program.write_bytes(job_program("openmpi").read_bytes().replace(b"libmpi.so.40", b"libxyz.so.40"))
    program.chmod(0o755)
    result = gpurun(["-n", "2", program])
    assert result.returncode == 127
    assert result.stderr.count("libxyz.so.40") == 1


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_root_policy():
    unconfirmed = fake_gpus() | {"OMPI_ALLOW_RUN_AS_ROOT": None}
    warned = gpurun(["-n", "2", "true"], unconfirmed)
    assert (warned.returncode, warned.stderr.count("runs as root")) == (0, 1)
    assert gpurun(["-n", "2", "--allow-run-as-root", "true"], unconfirmed).stderr == ""
    assert gpurun(["-n", "2", "true"], unconfirmed, {"GPURUN_LAUNCH_ROOT": "refuse"}).returncode == 125


@pytest.mark.parametrize("count", [["-n", "2"], ["-n2"], ["-np", "2"], ["--np=2"], ["--ranks-per-node", "2"]])
def test_spellings_of_the_rank_count(count):
    assert " -n 2 " in dry_run([*count, "true"])


def test_rank_count_follows_allocation_then_gpus(stand_ins):
    assert " -n 3 " in dry_run(["true"], stand_ins, SLURM_JOB)
    assert " -n 2 " in dry_run(["true"], {"CUDA_VISIBLE_DEVICES": "1,3"})
    assert " -n 2 " in dry_run(["--gpus-per-rank", "2", "true"])
    assert " -n 1 " in dry_run(["true"], {"FAKE_GPUS": 0})


@pytest.mark.parametrize("wrapper", [[], ["env", "A=1"], ["nice", "-n", "1"]])
def test_launcher_belongs_to_the_program(mpi, wrapper):
    result = gpurun(["--dry-run", "--verbose", "-n", "2", *wrapper, job_program(mpi.abi)], mpi.env)
    assert os.path.samefile(shlex.split(result.stdout)[0], mpi.launcher)
    assert ("MPICH" if mpi.abi == "mpich" else "Open MPI") in result.stderr.partition("because")[2]


def test_launcher_belongs_to_mpi4py(mpi, tmp_path):
    (tmp_path / "mpi4py").mkdir()
    shutil.copy(job_program(mpi.abi), tmp_path / "mpi4py/MPI.cpython-311.so")
    solver = tmp_path / "solver"
    solver.write_text(f"#!{sys.executable}\n")
    solver.chmod(0o755)
    for command in ([sys.executable, "-m", "solver"], [solver]):
        line = dry_run(["-n", "2", *command], mpi.env, {"PYTHONPATH": tmp_path})
        assert os.path.samefile(shlex.split(line)[0], mpi.launcher)


@pytest.mark.parametrize(("abi", "launcher"), [("mpich", "openmpi"), ("openmpi", "hydra")])
def test_wrong_launcher_is_refused(abi, launcher):
    result = gpurun(["--launcher", launcher, "-n", "2", job_program(abi)])
    assert (result.returncode, result.stdout) == (125, "")
    assert "jobs of one rank" in result.stderr


def test_site_wrapper_is_known_by_its_version(mpi, tmp_path):
    wrapper = script(tmp_path / "site-run", f'exec {mpi.launcher} "$@"')
    assert gpurun(["--launcher", wrapper, "-n", "2", "echo", "x"], mpi.env).stdout == "x\nx\n"


@pytest.mark.parametrize("abi", ["openmpi", "mpich"])
def test_direct_is_refused_where_cuda_is_not_built(abi):
    result = gpurun(["--buffers=direct", "--dry-run", "-n", "2", job_program(abi)])
    assert (result.returncode, result.stdout) == (125, "")
    assert "not built with CUDA" in result.stderr


@pytest.mark.skipif(not MPIS["openmpi5"].launcher, reason="openmpi5 is not installed")
def test_direct_turns_built_support_on():
    arguments = ["--buffers=direct", "-n", "2", job_program("openmpi")]
    assert "-x OMPI_MCA_opal_cuda_support=true" in dry_run(arguments, MPIS["openmpi5"].env)
    assert "cuda_support" not in dry_run(arguments, MPIS["openmpi5"].env, {"OMPI_MCA_opal_cuda_support": "false"})


def test_dry_run_can_be_pasted(mpi, tmp_path):
    ranks = Ranks(tmp_path)
    line = dry_run(["--launcher", mpi.launcher, "-n", "2", "--retry-count=3", "-x", "A=b c'$d", *ranks.describe])
    assert not list(tmp_path.iterdir())
    described = ranks.described(run(["sh", "-c", line], mpi.env))
    assert values(described, "A") == ["b c'$d"] * 2
    assert values(described, "GPURUN_RETRY_COUNT") == ["3"] * 2


def test_hosts_on_each_launcher(stand_ins, tmp_path):
    hostfile = tmp_path / "hosts"
    hostfile.write_bytes(b"\xef\xbb\xbf# two nodes\r\na slots=2\r\n\r\nb:1 # the small one")
    for launcher, words in [
        ("openmpi", "--host a:2,b:1"),
        ("hydra", "-hosts a:2,b:1"),
        ("slurm", "--distribution=arbitrary --nodelist=a,a,b"),
        ("flux", "--requires=host:a,b -N 2"),
    ]:
        line = dry_run(["--launcher", launcher, "--hostfile", hostfile, "true"], stand_ins)
        assert words in line
        assert " -n 3 " in line


def test_srun_gets_the_programs_mpi_type(stand_ins):
    assert " --mpi=pmix " in dry_run([job_program("openmpi")], stand_ins, SLURM_JOB)
    assert " --mpi=pmi2 " in dry_run([job_program("mpich")], stand_ins, SLURM_JOB)
    assert "--mpi" not in dry_run([job_program("mpich")], stand_ins, SLURM_JOB, {"SLURM_MPI_TYPE": "site"})
    assert dry_run(["--launcher-arg=--mpi=own", job_program("mpich")], stand_ins, SLURM_JOB).count(" --mpi=") == 1
    assert "mpirun" in dry_run([job_program("openmpi")], stand_ins, SLURM_JOB, {"TYPES": "pmi2"}).split()[0]


def test_flux_command_line(stand_ins):
    instance = stand_ins | {"FLUX_URI": "local:///run/flux"}
    assert "flux run -n 8 -N 2 --exclusive -o cpu-affinity=off -o gpu-affinity=on " in dry_run(["true"], instance)
    assert "-n 3 -N 1 --exclusive" in dry_run(["-n", "3", "--ranks-per-node", "4", "true"], instance)
    assert "gpu-affinity=off" in dry_run(["true"], instance, {"RESOURCES": "2 0"})


def variables(prefix, names, numbers):
    return {prefix + name: number for name, number in zip(names.split(), numbers, strict=True)}


PLACE = (5, 8, 2, 3)
OPENMPI_NAMES = "RANK SIZE LOCAL_RANK LOCAL_SIZE"
SLURM_STEP = variables("SLURM_", "PROCID STEP_NUM_TASKS LOCALID NODEID STEP_TASKS_PER_NODE", (5, 8, 2, 1, "3(x2),2"))
RANK_VARIABLES = {
    "openmpi": variables("OMPI_COMM_WORLD_", OPENMPI_NAMES, PLACE),
    "mpirun_rsh": variables("MV2_COMM_WORLD_", OPENMPI_NAMES, PLACE),
    "jsrun": variables("JSM_NAMESPACE_", OPENMPI_NAMES, PLACE),
    "hydra": variables("", "PMI_RANK PMI_SIZE MPI_LOCALRANKID MPI_LOCALNRANKS", PLACE),
    "pals": variables("", "PALS_RANKID PMI_SIZE PALS_LOCAL_RANKID PALS_LOCAL_SIZE", PLACE),
    "slurm": SLURM_STEP,
    "flux": variables("FLUX_", "TASK_RANK JOB_SIZE TASK_LOCAL_ID JOB_NNODES", (5, 8, 2, 4))
    | {"TASKMAP": "[[0,2,3,1],[2,2,1,1]]"},
}


@pytest.mark.parametrize("launcher", RANK_VARIABLES)
@pytest.mark.parametrize("form", ["{} ", "{} exec ", 'eval "$({} env)"; '])
def test_rank_of_any_launcher(launcher, form, stand_ins):
    names = "GPURUN_RANK GPURUN_WORLD_SIZE GPURUN_LOCAL_RANK GPURUN_LOCAL_SIZE CUDA_VISIBLE_DEVICES"
    outer_step = SLURM_STEP | {"SLURM_PROCID": 0, "SLURM_LOCALID": 0}
    line = form.format(shlex.quote(str(GPURUN))) + "printenv " + names
    result = run(["sh", "-c", line], fake_gpus(3), stand_ins, outer_step, RANK_VARIABLES[launcher])
    assert result.stdout.split() == ["5", "8", "2", "3", "2"], result.stderr


def test_contradicting_variables_are_refused():
    result = gpurun(["true"], RANK_VARIABLES["openmpi"], {"OMPI_COMM_WORLD_LOCAL_SIZE": 2})
    assert result.returncode == 125
    assert "OMPI_COMM_WORLD_LOCAL_RANK is 2" in result.stderr


def test_env_quotes_its_values():
    text = "a b'\"$(false)\n`false`\\"
    result = run(["sh", "-c", 'eval "$("$0" env -x "TEXT=$1")"; printf %s "$TEXT"', GPURUN, text])
    assert result.stdout == text


def test_exec_becomes_the_program():
    result = run(["sh", "-c", 'echo $$; exec "$0" exec sh -c "echo \\$\\$; exit 9"', GPURUN])
    before, after = result.stdout.split()
    assert (before, result.returncode) == (after, 9)


def test_preload_keeps_the_users_entries():
    show = ["printenv", "LD_PRELOAD", "ASAN_OPTIONS"]
    users = {"LD_PRELOAD": "libm.so.6 libdl.so.2", "ASAN_OPTIONS": "detect_leaks=0"}
    expected = f"libm.so.6 libdl.so.2:{INTERCEPT}\ndetect_leaks=0:verify_asan_link_order=0\n"
    assert gpurun(["-n", "1", *show], users).stdout == expected
    assert gpurun(["exec", GPURUN, "exec", *show], users).stdout == expected
    assert gpurun(["-n", "1", "--no-preload", *show], users).stdout == "libm.so.6 libdl.so.2\ndetect_leaks=0\n"


def test_program_with_address_sanitizer_runs(tmp_path):
    program = tmp_path / "sanitized"
    assert run(["gcc", "-fsanitize=address", "-xc", "-", "-o", program], stdin="int main() {}").returncode == 0
    assert gpurun(["-n", "1", program]).returncode == 0


def test_tree_with_a_blank_in_its_path(mpi, tmp_path):
    for file in ("launcher/gpurun", "src/preload/libgpurun-intercept.so"):
        (tmp_path / "my tree" / file).parent.mkdir(parents=True)
        shutil.copy(GPURUN.parent.parent / file, tmp_path / "my tree" / file)
    command = [tmp_path / "my tree/launcher/gpurun", "--launcher", mpi.launcher, "-n", "1", "cat", "/proc/self/maps"]
    assert "my tree/src/preload/libgpurun-intercept.so" in run(command, mpi.env).stdout
    (tmp_path / "my tree/src/preload/libgpurun-intercept.so").unlink()
    assert "--no-preload" in run(command, mpi.env).stderr


@pytest.mark.parametrize(
    ("stop", "asked"), [(signal.SIGTERM, "job kill --signal=15 77"), (signal.SIGKILL, "cancel 77")]
)
def test_flux_job_is_ended_through_flux(tmp_path, stop, asked):
    ranks = Ranks(tmp_path)
    watch = shlex.join(map(str, ranks.stubborn))
    end = f'echo "$*" > {tmp_path}/asked; touch {tmp_path}/release'
    flux = script(tmp_path / "flux", f"case $1 in run) {watch} ;; jobs) echo 77 ;; job | cancel) {end} ;; esac")
    with ranks.running([GPURUN, "--launcher", flux, "-n", "2", "true"], 1) as job:
        job.send_signal(stop)
        ranks.wait_until_gone()
    assert (tmp_path / "asked").read_text() == asked + "\n"


@pytest.mark.slow
def test_launcher_that_has_reached_no_rank_is_interrupted_itself(tmp_path):
    ranks = Ranks(tmp_path)
    stuck = script(tmp_path / "mpirun.openmpi", f"trap '' PWR\nexec {shlex.join(map(str, ranks.wait))}")
    with ranks.running([GPURUN, "--launcher", stuck, "--host", "far:1", "true"], 1) as job:
        # It is held until gpurun takes the job to have started.
        job.send_signal(signal.SIGUSR1)
        wait_until(lambda: all(ranks.signals()))
        job.send_signal(signal.SIGINT)
        assert job.wait(60) == 130
    assert ranks.signals() == [["SIGUSR1", "SIGINT"]]
