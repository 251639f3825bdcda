"""Placement against a real NVIDIA driver."""

import os

import pytest

from harness import gpurun, run
from machines import ids
from placement import WHERE, observed, planned

pytestmark = pytest.mark.usefixtures("real_gpu")
NO_LIST = {"CUDA_VISIBLE_DEVICES": None, "SLURM_JOB_GPUS": None, "SLURM_STEP_GPUS": None}


@pytest.fixture(scope="module")
def cards():
    """The PCI id and the UUID of each GPU, as nvidia-smi gives them."""
    lines = run(["nvidia-smi", "--query-gpu=pci.bus_id,uuid", "--format=csv,noheader"]).stdout.splitlines()
    return sorted((pci.lower()[4:], uuid) for pci, uuid in (line.split(", ") for line in lines))


def test_the_plan_has_the_drivers_gpus(cards):
    done = gpurun(["plan", "--json"], NO_LIST)
    assert [rank["gpus"][0]["pci"] for rank in planned(done)] == [pci for pci, _ in cards]
    assert done.stderr == ""


@pytest.mark.parametrize("visible", ["mask", "shared", "off"])
def test_ranks_run_where_the_plan_says(visible):
    arguments = ["-n", "4", "--oversubscribe", "--visible", visible]
    plan = planned(gpurun(["plan", "--json", *arguments]))
    for rank, expected in zip(observed(gpurun([*arguments, WHERE, "cuda"])), plan, strict=True):
        assert rank["gpus"][rank["device"]] == expected["gpus"][0]["pci"]
        assert rank["cpus"] == ids(expected["cpus"])
        assert set(rank["cpus"]) <= os.sched_getaffinity(0)
        if rank["policy"] is not None:
            assert (rank["policy"], rank["numa"]) == ("preferred", expected["numa"])


@pytest.mark.parametrize("length", [12, 40], ids=["prefix", "whole"])
def test_a_uuid_is_handed_out_as_written_and_cuda_accepts_it(cards, length):
    pci, uuid = cards[-1]
    inherited = {"CUDA_VISIBLE_DEVICES": uuid[:length]}
    (rank,) = planned(gpurun(["plan", "--json"], inherited))
    assert (rank["gpus"][0]["pci"], rank["env"]["CUDA_VISIBLE_DEVICES"]) == (pci, uuid[:length])
    assert observed(gpurun(["-n", "1", WHERE, "cuda"], inherited))[0]["gpus"] == [pci]


@pytest.mark.parametrize("inherited", ["0,99", "99,0", "0,-1,0", "GPU-ffffffff-ffff", "", "-1"])
def test_gpurun_cuts_a_list_where_the_driver_does(inherited):
    layer = {"CUDA_VISIBLE_DEVICES": inherited, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    done = gpurun(["plan", "--json"], layer)
    ours = [gpu["pci"] for rank in planned(done) for gpu in rank["gpus"]]
    assert ours == observed(run([WHERE, "cuda"], layer))[0]["gpus"]
    assert ("cuts the list short" in done.stderr) == (inherited not in ("", "-1"))


def test_a_list_that_the_driver_rejects_is_named_and_mended(cards):
    layer = {"CUDA_VISIBLE_DEVICES": "0,0"}
    assert observed(run([WHERE, "cuda"], layer))[0]["gpus"] == []
    done = gpurun(["-n", "1", WHERE, "cuda"], layer)
    assert observed(done)[0]["gpus"] == [cards[0][0]]
    assert "rejects" in done.stderr
