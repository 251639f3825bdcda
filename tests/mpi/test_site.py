"""Profiles, locks and the doctor on three hosts in network namespaces, and under a private Slurm."""

import pytest

from doctor_report import PROGRAMS, broken_families, doctor, expect
from harness import GPURUN, run

SITE = """\
locked = ["retry.count"]
retry.count = 1

[profile.login]
match.host = "alpha"
retry.count = 2
env.WHERE = "login"

[profile.odd]
match.host = "g*"
retry.count = 3

[profile.queue]
match.partition = "main"
env.WHERE = "queue"
"""
SHOW = ["sh", "-c", 'echo "$(hostname) $GPURUN_RETRY_COUNT $GPURUN_RETRY_DELAY ${WHERE-}"']


@pytest.fixture
def site(tmp_path):
    (tmp_path / "config.toml").write_text(SITE)
    return {"GPURUN_SITE_DIR": tmp_path}


def test_each_host_has_its_own_profile(cluster, site, mpi):
    command = [GPURUN, "--launcher", mpi.launcher, "--host", "alpha:1,beta:1,gamma:1", "-n", "3", *SHOW]
    result = run([*cluster.on("alpha"), *command], cluster.env, mpi.env, site, {"MV2_PSM_EP_OPEN_RETRY_SECS": 4})
    assert sorted(result.stdout.splitlines()) == ["alpha 2 4 login", "beta 1 4 ", "gamma 3 4 "], result.stderr


def test_a_partition_has_its_profile(cluster, slurm, site):
    result = run([*cluster.on("alpha"), "srun", "-w", "beta", GPURUN, "--retry-delay", "4", *SHOW], slurm, site)
    assert result.stdout == "beta 1 4 queue\n", result.stderr


@pytest.mark.parametrize("abi", ["openmpi", "mpich"])
def test_the_doctor_tries_srun_in_an_allocation(cluster, slurm, abi):
    under = [*cluster.on("alpha"), "salloc", "-w", "alpha", "-n", "2", "--gpus=2"]
    checks = doctor([PROGRAMS / f"large-message-{abi}"], slurm, under=under)
    expect(checks["mpi"], "ok", "Slurm's srun", "they match")
    assert broken_families(checks["cuda-aware"], "under gpurun") == {}


def test_the_doctor_in_a_step_of_one_task(cluster, slurm):
    checks = doctor([], slurm, under=[*cluster.on("alpha"), "srun", "-w", "beta", "--gpus=1"])
    expect(checks["gpu"], "ok", "usable GPUs: 1 x")
    expect(checks["mpi"], "ok")
    assert broken_families(checks["cuda-aware"], "under gpurun") == {}
