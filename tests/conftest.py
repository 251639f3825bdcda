import pytest

from cluster import private_slurm, three_hosts
from harness import MPIS, has_real_gpu


@pytest.fixture(params=MPIS)
def mpi(request):
    """Each supported MPI in turn."""
    chosen = MPIS[request.param]
    if not chosen.launcher:
        pytest.skip(f"{chosen.name} is not installed")
    return chosen


@pytest.fixture(scope="session")
def real_gpu():
    if not has_real_gpu():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with three_hosts(tmp_path_factory.mktemp("cluster")) as hosts:
        yield hosts


@pytest.fixture(scope="module")
def slurm(cluster):
    with private_slurm(cluster) as env:
        yield env
