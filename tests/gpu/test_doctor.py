"""The doctor on a real GPU. Each report is printed, and held against what other programs say and do."""

import shutil
import sysconfig
import time
from pathlib import Path

import pytest

from doctor_report import FAMILIES, PROGRAMS, broken_families, doctor, expect
from harness import MPIS, OPENMPI5, gpurun, run

pytestmark = pytest.mark.usefixtures("real_gpu")

APP = PROGRAMS / "large-message-openmpi"
# PyPI's CUDA packages keep cuFile out of the loader's path.
CUFILE = [
    {"LD_LIBRARY_PATH": file.parent} for file in Path(sysconfig.get_path("purelib")).glob("nvidia/*/lib/libcufile.so.0")
]
CUDA_OVER_UCX = {
    "OMPI_MCA_opal_cuda_support": "true",
    "OMPI_MCA_pml": "ucx",
    "OMPI_MCA_pml_ucx_tls": "any",
    "OMPI_MCA_pml_ucx_devices": "any",
}


@pytest.fixture
def report(capsys):
    def examine(title, *layers):
        start = time.monotonic()
        text = gpurun(["doctor", APP], *CUFILE, *layers).stdout
        with capsys.disabled():
            print(f"\n=== {title} ({time.monotonic() - start:.1f} s)\n{text}")
        return doctor([APP], *CUFILE, *layers)

    return examine


@pytest.fixture
def openmpi5():
    if not MPIS["openmpi5"].launcher:
        pytest.skip("TEST_OPENMPI5 names no CUDA-aware Open MPI 5")
    return MPIS["openmpi5"].env


def is_built_for_cuda(ompi_info, *layers):
    return "mpi_built_with_cuda_support:value:true" in run([ompi_info, "--parsable", "--all"], *layers).stdout


def test_the_distributions_open_mpi(report):
    if not shutil.which("ompi_info") or is_built_for_cuda("ompi_info"):
        pytest.skip("needs an Open MPI without CUDA support in PATH")
    checks = report("the distribution's Open MPI")
    query = run(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]).stdout
    expect(checks["gpu"], "ok", *query.splitlines()[0].split(", "))
    expect(checks["mpi"], "ok", "they match")
    expect(checks["cuda-aware"], "warn", "built: no", "turned on: no", "not CUDA-aware")
    assert set(broken_families(checks["cuda-aware"])) == FAMILIES
    assert broken_families(checks["cuda-aware"], "under gpurun") == {}
    if checks["gds"]["status"] != "skip" and not Path("/proc/driver/nvidia-fs").exists():
        expect(checks["gds"], "warn", "compatibility mode", "nvidia-fs")


def test_a_cuda_aware_open_mpi_with_its_support_off(report, openmpi5):
    assert is_built_for_cuda(OPENMPI5 / "bin/ompi_info", openmpi5)
    checks = report("CUDA-aware Open MPI 5, support off", openmpi5, {"OMPI_MCA_opal_cuda_support": "false"})
    expect(checks["mpi"], "ok", "Open MPI v5", str(OPENMPI5.resolve()))
    expect(checks["cuda-aware"], "warn", "built: yes", "turned on: no", remedy="--buffers direct")
    assert "MPI_Allreduce" in broken_families(checks["cuda-aware"])
    assert broken_families(checks["cuda-aware"], "under gpurun") == {}


def test_a_cuda_aware_open_mpi_with_its_support_on(report, openmpi5):
    checks = report("CUDA-aware Open MPI 5, support on", openmpi5, CUDA_OVER_UCX)
    expect(checks["ucx"], "ok", "it handles CUDA memory", "cuda_copy")
    expect(checks["cuda-aware"], "warn", "built: yes", "turned on: yes")
    broken = broken_families(checks["cuda-aware"])
    assert "MPI_Iallreduce" in broken
    assert not {"MPI_Send", "MPI_Isend", "MPI_Bcast", "MPI_Allreduce"} & set(broken)
    assert broken_families(checks["cuda-aware"], "under gpurun") == {}


def test_a_transport_list_that_leaves_cuda_out(report, openmpi5):
    checks = report("CUDA-aware Open MPI 5, UCX_TLS=self,sm", openmpi5, CUDA_OVER_UCX, {"UCX_TLS": "self,sm"})
    expect(checks["ucx"], "warn", "though it could", remedy="unset UCX_TLS")
    assert "MPI_Send" in broken_families(checks["cuda-aware"])
    assert broken_families(checks["cuda-aware"], "under gpurun") == {}


def test_a_list_that_names_no_gpu():
    expect(doctor([], {"CUDA_VISIBLE_DEVICES": "99,0"})["gpu"], "fail", "'99'", remedy="unset CUDA_VISIBLE_DEVICES")
