"""What the benchmark's scripts make of the times, and what the manual says of them."""

import importlib
from itertools import groupby
from statistics import geometric_mean

import pytest

from harness import ROOT


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench/buffers")
    return importlib.import_module


def test_the_manual_gives_the_figures_of_its_times(script):
    figures = script("figures")
    results = figures.read(ROOT / "docs/performance.csv")
    manual = (ROOT / "docs/performance.md").read_text().splitlines()
    for column, found in groupby(results, lambda result: result.column):
        assert figures.summary_row(column, found) in manual
    ratios = [result.ratio for result in results if "MPS" in result.column]
    readme = (ROOT / "README.md").read_text()
    assert f"**{geometric_mean(ratios):.2f}**" in readme
    assert f"{max(ratios):.1f} times as long in the worst case" in readme


def test_a_lower_bound_counts_as_the_peers_time(script, tmp_path):
    times = tmp_path / "times.csv"
    times.write_text("mps,ranks,call,memory,size,gpurun,peer,peer_ucc\nno,2,bcast,pool,8,10,>40,50\n")
    assert [result.ratio for result in script("figures").read(times)] == [0.25]


def test_failures_on_one_memory_leave_the_others_to_be_measured(script):
    compare = script("compare")
    side = compare.Side([], [])
    side.failed = {compare.Cell("alltoall", "fresh", size) for size in (1, 2, 3)}
    assert side.has_failed(compare.Cell("alltoall", "fresh", 4))
    assert not side.has_failed(compare.Cell("alltoall", "malloc", 4))
    side.failed |= {compare.Cell("alltoall", memory, 1) for memory in ("pool", "mapped")}
    assert side.has_failed(compare.Cell("alltoall", "malloc", 4))
