"""What `--report` says about GPUs, paths and slow calls."""

import json
import re

from buffer_jobs import scenarios
from harness import BUILD, MPIS, fake_gpus, gpurun

OPENMPI = MPIS["openmpi"]
NO_POOL = {"GPURUN_BUFFERS_DEVICE_POOL": 0}


def test_a_gpu_that_is_used_without_mpi_is_shown(tmp_path):
    program = BUILD / "tests/programs/applications/gpu-without-mpi"
    assert gpurun([f"--report={tmp_path}/report.json", "-n", 2, program], fake_gpus()).returncode == 0
    ranks = json.loads((tmp_path / "report.json").read_text())["ranks"]
    assert [len(rank["gpus"]) for rank in ranks] == [1, 1]
    assert all(rank["gpus"] == rank["planned_gpus"] for rank in ranks)


def test_a_rank_that_used_no_gpu_differs_from_one_that_was_killed():
    for script, shown in (("true", "-"), ("kill -9 $$", "?")):
        row = gpurun(["--report", "-n", 1, "sh", "-c", script], fake_gpus()).stderr
        assert re.search(r"gpurun: 0 +\S+ +\d+ +(\S+)", row)[1] == shown


def test_the_table_says_who_moved_the_bytes_and_not_staged():
    table = scenarios(OPENMPI, ["each_path"], fake_gpus(), flags=["--report"]).stderr
    assert re.search(r"gpurun: 1 +\S+ +0 +\S+ +gpurun +100B +0B +2.3MiB", table)


def test_slow_calls_come_with_their_reason_and_remedy(mpi, tmp_path):
    scenarios(mpi, ["slow_paths"], fake_gpus(), NO_POOL, flags=[f"--report={tmp_path}/report.json"])
    calls = json.loads((tmp_path / "report.json").read_text())["ranks"][0]["slow_calls"]
    assert {(call["call"], call["cause"]): (call["count"], call["bytes"]) for call in calls} == {
        ("MPI_Send", "small"): (3, 300),
        ("MPI_Send", "not_exportable"): (3, 7200000),
        ("MPI_Reduce", "unsuited_collective"): (3, 1800000),
        ("MPI_Allreduce", "not_exportable"): (3, 7200000),
        ("MPI_Bcast", "small"): (3, 60000),
    }
    assert [call["seconds"] for call in calls] == sorted((call["seconds"] for call in calls), reverse=True)
    assert all(call["reason"] and call["remedy"] and call["seconds"] > 0 for call in calls)


def test_the_table_names_the_slowest_three():
    table = scenarios(OPENMPI, ["slow_paths"], fake_gpus(), NO_POOL, flags=["--report"]).stderr
    assert len(re.findall(r"gpurun: MPI_\w+ took [\d.]+ ms through host memory.*because .*\ngpurun:   \w", table)) == 3


def test_ranks_that_take_turns_are_told_of_mps(tmp_path):
    report = tmp_path / "report.json"
    scenarios(OPENMPI, ["messages_of_a_mebibyte"], fake_gpus(1), flags=[f"--report={report}"])
    assert "Give --mps" in report.read_text()


def test_a_gather_into_host_memory_is_no_slow_path(report):
    scenarios(OPENMPI, ["a_root_gathers_into_host_memory"], fake_gpus(), flags=[f"--report={report}"])
    ranks = json.loads(report.read_text())["ranks"]
    assert all(rank["bytes"]["shared_memory"] > 0 and not rank["slow_calls"] for rank in ranks)
