"""Reads plans, and what ranks say of where they run."""

import json

from harness import BUILD

WHERE = BUILD / "tests/programs/placement/where"
# The layer that takes away whatever the tests' own surroundings say about GPUs and threads.
NOTHING_INHERITED = dict.fromkeys(
    (
        "CUDA_VISIBLE_DEVICES",
        "CUDA_DEVICE_ORDER",
        "ROCR_VISIBLE_DEVICES",
        "HIP_VISIBLE_DEVICES",
        "ZE_AFFINITY_MASK",
        "SLURM_JOB_GPUS",
        "SLURM_STEP_GPUS",
        "SLURM_GPUS_ON_NODE",
        "OMP_NUM_THREADS",
    )
)


def planned(done):
    """The ranks in the output of `gpurun plan --json`."""
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["nodes"][0]["ranks"]


def observed(done):
    """The ranks in the output of a job of WHERE."""
    assert done.returncode == 0, done.stderr
    return sorted(map(json.loads, done.stdout.lower().splitlines()), key=lambda rank: rank["local_rank"])
