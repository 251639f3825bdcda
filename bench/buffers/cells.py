"""What the matrix is made of."""

from math import inf
from typing import NamedTuple

# own_share changes only these: in the others each rank does its own share anyway.
FUSED = ["bcast", "allgather", "alltoall", "reduce", "allreduce", "ibcast"]
COLLECTIVES = [
    "bcast",
    "gather",
    "scatter",
    "allgather",
    "alltoall",
    "allgatherv",
    "alltoallv",
    "reduce",
    "allreduce",
    "reduce_scatter_block",
    "ibcast",
    "ialltoall",
    "iallreduce",
]
# UCC has no part in the others.
CALLS = ["ping_pong", "ring", "halo", "strided", *COLLECTIVES, "scan", "neighbor_alltoall"]
CALLS += ["put_fence", "get_fence", "put_flush", "get_flush"]
MEMORIES = ["malloc", "pool", "mapped", "managed", "slice", "fresh"]
SIZES = [8, 4 << 10, 64 << 10, 1 << 20, 32 << 20, 256 << 20]
SIDES = ["gpurun", "own_share", "peer", "peer_ucc"]
# The most that gpurun's time should be, over the peer's.
TARGET = 1.1


class Cell(NamedTuple):
    call: str
    memory: str
    size: int

    def __str__(self) -> str:
        return f"{self.call}:{self.memory}:{self.size}"


def microseconds(time: str) -> float:
    """A lower bound counts as the time itself."""
    return inf if time in ("", "failed", "wrong") else float(time.removeprefix(">"))
