"""Real failures of real transports under real MPIs, cured by retry."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from harness import BUILD, GPURUN, run
from library import library_user
from transports import run_and_react

# Below the range from which the kernel hands out ports, so that no other socket lands in between.
PORT_BLOCKS = [range(first, first + 16) for first in range(21000, 22000, 16)]


def job(mpi, *options, wrapper=()):
    program = BUILD / f"tests/programs/retry/rank-sum-{mpi.abi}"
    return [GPURUN, "--launcher", mpi.launcher, *options, "-n", 2, *wrapper, program]


def assert_fails_without_retry_and_is_cured_with(mpi, fault, call, cure, folder, wrapper=()):
    failed = run(job(mpi, "--retry-count", 0, wrapper=wrapper), mpi.env, fault)
    assert failed.returncode != 0
    assert "sum" not in failed.stdout.split()
    assert f"{call} failed" in failed.stderr and "retries are off" in failed.stderr

    command = job(mpi, wrapper=wrapper)
    cured = run_and_react(command, mpi.env, fault, folder=folder, cue="retry 2 of 10", react=lambda _: cure())
    assert cured.returncode == 0, cured.stderr
    assert f"{call} failed" in cured.stderr
    lines = cured.stdout.splitlines()
    assert (lines.count("started"), lines.count("sum 1")) == (2, 2)


@pytest.fixture
def ucx_fault(tmp_path):
    """UCX cannot make its shared memory until the cure is called."""
    segments, to_folder = tmp_path / "segments", tmp_path / "to-folder"
    segments.touch()
    to_folder.symlink_to(tmp_path)
    fault = {
        "UCX_POSIX_DIR": segments,
        "OMPI_MCA_pml": "ucx",
        "OMPI_MCA_pml_ucx_tls": "any",
        "OMPI_MCA_pml_ucx_devices": "any",
    }
    # In one step: while the path is missing, UCX fails in a way that is not retried.
    return fault, lambda: to_folder.replace(segments)


def test_ucx_cannot_make_its_shared_memory_at_first(mpi, ucx_fault, tmp_path):
    fault, cure = ucx_fault
    assert_fails_without_retry_and_is_cured_with(mpi, fault, "ucp_worker_create", cure, tmp_path)


@pytest.mark.parametrize("mpi", ["mpich"], indirect=True)
def test_the_last_error_outlives_the_abort_that_follows_it(mpi, ucx_fault):
    fault, _ = ucx_fault
    with ThreadPoolExecutor(2) as pool:
        jobs = list(pool.map(lambda _: run(job(mpi, "--retry-count", 0), fault), range(40)))
    assert [each.stderr for each in jobs if "retries are off" not in each.stderr] == []


def test_a_program_that_links_the_interceptor_is_cured_without_the_command(mpi, ucx_fault, tmp_path):
    fault, cure = ucx_fault
    command = [*mpi.launch(2), library_user(mpi, linked=True), "init"]
    result = run_and_react(command, mpi.env, fault, folder=tmp_path, cue="rank 1: ucp_worker", react=lambda _: cure())
    assert result.returncode == 0, result


@pytest.fixture
def held_ports():
    for ports in PORT_BLOCKS:
        with ExitStack() as holder:
            try:
                for port in ports:
                    holder.enter_context(socket.create_server(("127.0.0.1", port)))
            except OSError:
                continue
            yield ports, holder.close
            return
    pytest.fail("found no 16 free ports in a row")


@pytest.mark.parametrize("mpi", ["openmpi", "openmpi5"], indirect=True)
def test_libfabric_finds_its_ports_taken_at_first(mpi, held_ports, tmp_path):
    ports, release = held_ports
    fault = {
        "FI_PROVIDER": "tcp",
        "FI_TCP_IFACE": "lo",
        "OMPI_MCA_pml": "cm",
        "OMPI_MCA_mtl": "ofi",
        "OMPI_MCA_mtl_ofi_provider_include": "tcp;ofi_rxm",
    }
    # Ranks that share a range may bind the same port at once, and the later one to listen then fails for good.
    own_half = f"low=$(({ports[0]} + 8 * GPURUN_RANK)); FI_TCP_PORT_LOW_RANGE=$low FI_TCP_PORT_HIGH_RANGE=$((low + 7))"
    wrapper = ["sh", "-c", f'{own_half} exec "$0"']
    assert_fails_without_retry_and_is_cured_with(mpi, fault, "fi_endpoint", release, tmp_path, wrapper)


def test_a_healthy_job_never_waits(mpi):
    result = run(job(mpi, "--retry-count=-1", "--retry-delay", 3600, "--retry-max-delay", 3600), mpi.env)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("sum 1") == 2
    assert "failed with" not in result.stderr


def test_ranks_are_told_not_to_pin_unless_the_user_said_otherwise(mpi):
    user = {"HFI_FORCE_CPUAFFINITY": 1, "MV2_ENABLE_AFFINITY": 1}
    result = run([GPURUN, "--launcher", mpi.launcher, "-n", 1, "env"], mpi.env, user)
    variables = dict(line.partition("=")[::2] for line in result.stdout.splitlines())
    expected = {"IPATH_NO_CPUAFFINITY": "1", "PSM3_NO_CPUAFFINITY": "1", "I_MPI_PIN": "0", "MV2_ENABLE_AFFINITY": "1"}
    assert expected.items() <= variables.items()
    assert "HFI_NO_CPUAFFINITY" not in variables
