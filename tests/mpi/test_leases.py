"""Jobs that one user starts side by side on one node."""

import os
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import GPURUN, MPIS, TIME_LIMIT, environment, fake_gpus
from machines import four_gpu_node
from placement import NOTHING_INHERITED

LAUNCHER = MPIS["mpich"].launcher or MPIS["openmpi"].launcher


class Jobs:
    """Jobs whose ranks print their GPU and then wait until they are ended."""

    def __init__(self, folder):
        self.folder = folder
        self.started = []

    def start(self, *arguments, ranks=1, **env):
        command = [GPURUN, "--launcher", LAUNCHER, "--oversubscribe", "-n", ranks, *arguments]
        command += ["sh", "-c", f"echo $CUDA_VISIBLE_DEVICES; exec sleep {TIME_LIMIT}"]
        job = subprocess.Popen(
            [str(word) for word in command],
            env=environment(NOTHING_INHERITED, fake_gpus(), {"TMPDIR": self.folder}, env),
            text=True,
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
        )
        self.started.append(job)
        job.gpus = sorted(job.stdout.readline().strip() for _ in range(ranks))
        return job

    def end(self, job):
        """Returns what the job wrote to stderr."""
        self.started.remove(job)
        job.terminate()
        return job.communicate(timeout=TIME_LIMIT)[1]

    def lease_folders(self):
        return list(self.folder.glob("gpurun-leases-*"))


@pytest.fixture
def jobs(tmp_path_factory):
    started = Jobs(tmp_path_factory.mktemp("t"))
    yield started
    for job in list(started.started):
        started.end(job)


@pytest.mark.parametrize("count", [4, 8])
def test_jobs_that_start_at_once_spread_evenly_and_leave_nothing(jobs, count):
    with ThreadPoolExecutor(count) as pool:
        started = list(pool.map(lambda _: jobs.start(), range(count)))
    assert Counter(job.gpus[0] for job in started) == dict.fromkeys("0123", count // 4)
    assert jobs.lease_folders()
    for job in started:
        jobs.end(job)
    assert not jobs.lease_folders()


def test_a_moved_job_gets_the_cores_of_its_own_gpu(jobs):
    arguments = ["--verbose", "--topology", four_gpu_node().save(jobs.folder)]
    jobs.start(*arguments)
    assert "GPU 1 (0000:43:00.0), CPUs 4-7," in jobs.end(jobs.start(*arguments))


def test_a_lease_ends_when_its_holder_is_killed(jobs):
    first, second = jobs.start(), jobs.start()
    assert (first.gpus, second.gpus) == (["0"], ["1"])
    first.kill()
    first.wait()
    assert jobs.start(ranks=2).gpus == ["0", "2"]


def test_a_job_never_waits_or_shrinks_for_want_of_free_gpus(jobs):
    assert jobs.start(ranks=3).gpus == ["0", "1", "2"]
    assert jobs.start(ranks=2).gpus == ["0", "3"]
    assert jobs.start(ranks=4).gpus == ["0", "1", "2", "3"]
    assert jobs.start().gpus == ["1"]


def test_a_gpu_is_one_lease_under_any_name_and_the_users_choice_holds(jobs):
    assert jobs.start(CUDA_VISIBLE_DEVICES="GPU-00fa").gpus == ["GPU-00fa"]
    assert jobs.start(FAKE_HIDDEN_GPUS="0").gpus == ["0"]
    assert jobs.start().gpus == ["2"]
    assert jobs.start("--gpus", "2").gpus == ["2"]


@pytest.mark.parametrize("trick", ["other-owner", "open-to-all", "link"])
def test_leases_that_someone_else_could_have_made_do_not_count(jobs, trick):
    jobs.start()
    (folder,) = jobs.lease_folders()
    if trick == "other-owner":
        if os.geteuid() != 0:
            pytest.skip("needs root")
        os.chown(folder, 65534, 65534)
    elif trick == "open-to-all":
        folder.chmod(0o777)
    else:
        folder.symlink_to(folder.rename(jobs.folder / "elsewhere"))
    job = jobs.start()
    assert job.gpus == ["0"]
    assert "cannot keep GPU leases" in jobs.end(job)
