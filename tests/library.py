"""Runs tests/programs/retry/library_user.cpp."""

import json

from harness import BUILD, GPURUN, run


def library_user(mpi, linked=False):
    return BUILD / f"tests/programs/retry/library-user-{'linked-' if linked else ''}{mpi.abi}"


def under_gpurun(mpi, *options):
    return [GPURUN, "--launcher", mpi.launcher, *options, "-n", 2]


def ranks_of(mpi, steps, *layers, launch=None, linked=False):
    """What each of two ranks saw, by rank. Nothing else may be on stdout."""
    result = run([*(launch or mpi.launch(2)), library_user(mpi, linked), *steps.split()], mpi.env, *layers)
    assert result.returncode == 0, result
    ranks = [json.loads(line) for line in result.stdout.splitlines()]
    assert len(ranks) == 2, result
    return sorted(ranks, key=lambda rank: rank.get("rank", 0))


def column(ranks, key):
    return [rank[key] for rank in ranks]
