"""How the preloaded library lives inside other people's programs."""

import csv
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from buffer_jobs import PROGRAMS, SOUND_MPI, job, scenarios
from harness import BUILD, INTERCEPT, MPIS, OPENMPI5, ROOT, environment, fake_gpus, gpurun, run

SOURCES = ROOT / "tests/programs/buffers"
# Calls whose `void *` is no buffer that the MPI reads or writes.
NO_BUFFER = re.compile(
    r"MPIX?_(T_.*|Grequest_.*|.*_keyval|Keyval_create|.*_[gs]et_attr|Attr_(get|put)|Register_datarep(_c)?"
    r"|Address|Get_address|(Alloc|Free)_mem|Win_(allocate|allocate_shared|shared_query|detach)(_c)?)"
)


def exports(library):
    return {line.split()[-1] for line in run(["nm", "-D", "--defined-only", library]).stdout.splitlines()}


@pytest.mark.parametrize(
    "library",
    [INTERCEPT, *(BUILD / f"src/pmpi/backend-{abi}.so" for abi in ("openmpi", "mpich"))],
    ids=lambda path: path.name,
)
def test_it_links_only_the_c_library_and_exports_only_its_own(library):
    needed = re.findall(r"NEEDED.*\[(.*)\]", run(["readelf", "-d", library]).stdout)
    assert "libc.so.6" in needed
    assert [name for name in needed if not re.match(r"lib(c|m|dl|pthread)\.so|ld-linux", name)] == []
    own = r"P?MPIX?_|gpurun_|ucp_|fi_|psm2?_|dlsym$|(FABRIC|PSM2)_1\.\d$"
    assert [name for name in exports(library) if not re.match(own, name)] == []


def test_a_transport_with_symbol_versions_is_intercepted_in_one_of_them():
    assert {name for name in exports(INTERCEPT) if "@" in name} == {"fi_fabric@@FABRIC_1.1", "psm2_ep_open@@PSM2_1.0"}


def test_it_serves_a_job_in_which_open_mpi_loads_all_its_transports():
    scenarios(MPIS["openmpi"], ["each_size"], fake_gpus(), {"OMPI_MCA_mtl": None})


def test_each_call_with_a_buffer_is_served_or_refused(mpi):
    if mpi.name == "openmpi5":
        flags = [f"-I{OPENMPI5}/include"]
    else:
        flags = run(["pkg-config", "--cflags", {"openmpi": "ompi-c", "mpich": "mpich"}[mpi.name]]).stdout.split()
    source = "#include <mpi.h>\n#ifdef OPEN_MPI\n#include <mpi-ext.h>\n#endif\n"
    header = run(["cc", "-E", "-P", *flags, "-"], stdin=source).stdout
    calls = {
        name
        for name, parameters in re.findall(r"\bint (MPIX?_\w+) *\(([^;]*);", header)
        if re.search(r"void *\*", parameters)
    }
    assert len(calls) > 150
    assert {name for name in calls if not NO_BUFFER.fullmatch(name)} - exports(INTERCEPT) == set()


def test_the_manual_lists_the_calls_as_they_are(tmp_path):
    run([sys.executable, "-B", ROOT / "src/pmpi/generate.py", tmp_path / "calls.md"])
    assert (tmp_path / "calls.md").read_text() == (ROOT / "docs/calls.md").read_text(), (
        "run: python3 src/pmpi/generate.py docs/calls.md"
    )


def test_it_does_nothing_in_a_program_without_mpi():
    result = run(["cat", "/proc/self/maps"], {"LD_PRELOAD": INTERCEPT}, fake_gpus())
    assert INTERCEPT.name in result.stdout
    assert not re.search("libmpi|libcuda|backend-", result.stdout)
    assert result.stderr == ""


def test_a_call_that_the_mpi_lacks_stays_missing(mpi):
    alone = run([*mpi.launch(1), PROGRAMS / f"weak-calls-{mpi.abi}"], mpi.env).stdout
    large = f"MPI_Send_c is {'there' if mpi.abi == 'mpich' else 'missing'}\n"
    assert alone == f"{large}{large}P{large}MPI_Send is there\n"
    assert job(mpi, 1, "weak-calls", []).stdout == alone


@pytest.mark.parametrize("way", ["preloaded", "profiled-static", "profiled-shared"])
def test_a_profiler_sees_each_call_once(mpi, way):
    preload = {"LD_PRELOAD": PROGRAMS / f"libprofiler-{mpi.abi}.so"} if way == "preloaded" else {}
    program = "scenarios" if way == "preloaded" else way
    result = job(mpi, 2, program, ["each_size", "collectives_change_memory"], fake_gpus(), preload)
    assert result.returncode == 0, result.stderr
    assert "profiler: 3 sends, 0 receives, 45 reductions" in result.stdout
    assert "profiler: 0 sends, 3 receives, 45 reductions" in result.stdout


@pytest.mark.parametrize("binding", ["header", "module", "f08"])
def test_fortran(mpi, binding, tmp_path):
    compiler = shutil.which(f"mpifort.{mpi.abi}")
    if not compiler:
        pytest.skip(f"needs mpifort.{mpi.abi}")
    program = tmp_path / "bindings"
    link = [f"-L{PROGRAMS}", f"-Wl,-rpath,{PROGRAMS}", "-lfortran-memory"]
    built = run(
        [compiler, f"-DBINDING_{binding}", "-fallow-argument-mismatch", SOURCES / "bindings.F90", *link, "-o", program]
    )
    assert built.returncode == 0, built.stderr
    result = gpurun(["--launcher", mpi.launcher, "-n", 2, program], mpi.env, fake_gpus())
    assert (result.returncode, result.stdout) == (0, "fortran passed\n"), result.stderr


def test_python_loads_its_mpi_out_of_sight():
    pytest.importorskip("mpi4py")
    words = [
        "--launcher",
        MPIS["openmpi"].launcher,
        "-n",
        3,
        sys.executable,
        "-m",
        "mpi4py",
        SOURCES / "arrays.py",
        "driver",
    ]
    result = gpurun(words, fake_gpus(), SOUND_MPI)
    assert (result.returncode, result.stdout.count("passed")) == (0, 8), result.stderr


def test_shared_memory_is_private_and_has_no_name():
    words = [
        BUILD / "launcher/gpurun",
        "--launcher",
        MPIS["openmpi"].launcher,
        "-n",
        "2",
        PROGRAMS / "scenarios-openmpi",
        "waits_to_be_killed",
    ]
    with subprocess.Popen(
        ["timeout", "60", *words], env=environment(fake_gpus()), stdout=subprocess.PIPE, text=True
    ) as running:
        try:
            ranks = [int(running.stdout.readline().split()[1]) for _ in range(2)]
            shared = [
                file.stat()
                for rank in ranks
                for file in Path(f"/proc/{rank}/fd").iterdir()
                if "memfd:gpurun" in str(file.readlink())
            ]
        finally:
            running.terminate()
    assert len(shared) == 2
    assert {(file.st_ino, file.st_nlink, file.st_mode & 0o777) for file in shared} == {(shared[0].st_ino, 0, 0o600)}


def test_the_example_checks_itself():
    result = gpurun(["--oversubscribe", "-n", 4, BUILD / "examples/heat/heat", 64, 20])
    assert result.returncode == 0, result.stderr
    assert "matches a one-rank run" in result.stdout


def test_the_benchmark_runs_each_call_and_checks_its_data():
    command = [sys.executable, ROOT / "bench/buffers/compare.py", "--peer=", "--sides", "gpurun", "own_share"]
    command += ["--mps", "no", "--ranks", 2, "--sizes", 8, 65536, "--memories", "malloc", "pool", "fresh"]
    rows = list(csv.DictReader(run(command, fake_gpus(1)).stdout.splitlines()))
    assert len(rows) == 2 * (3 * 23 - 4)
    assert [row for row in rows if {"wrong", "failed"} & set(row.values())] == []
