"""Prints the summary of a matrix that compare.py has measured, and draws all its cells."""

import argparse
import csv
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from math import inf, log2, nan
from pathlib import Path
from statistics import geometric_mean

from cells import CALLS, MEMORIES, SIZES, TARGET, Cell, microseconds


@dataclass(frozen=True)
class Result:
    column: str
    cell: Cell
    gpurun: float
    own_share: float
    peer: float

    @property
    def ratio(self) -> float:
        return self.gpurun / self.peer

    def __str__(self) -> str:
        call, memory, size = self.cell
        return f"{call}, {memory}, {size_text(size)}: {self.gpurun:.0f} / {self.peer:.0f} µs"


def size_text(size: int) -> str:
    return f"{size >> 20} MiB" if size >= 1 << 20 else f"{size >> 10} KiB" if size >= 1 << 10 else f"{size} B"


def read(path: Path) -> list[Result]:
    results = []
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            cell = Cell(row["call"], row["memory"], int(row["size"]))
            if {row["gpurun"], row.get("own_share")} & {"failed", "wrong"}:
                raise SystemExit(f"gpurun has no right result for {cell} on {row['ranks']} ranks")
            column = f"{row['ranks']} ranks" + ", MPS" * (row["mps"] == "yes")
            own = microseconds(row.get("own_share") or row["gpurun"])
            peer = min(microseconds(row.get(side, "")) for side in ("peer", "peer_ucc"))
            results.append(Result(column, cell, microseconds(row["gpurun"]), own, peer))
    return [result for result in results if result.peer < inf]


def summary_row(column: str, found: Iterable[Result]) -> str:
    results = list(found)
    worst = max(results, key=lambda result: result.ratio)
    mean = geometric_mean(result.ratio for result in results)
    own_mean = geometric_mean(result.own_share / result.peer for result in results)
    over = sum(result.ratio > TARGET for result in results)
    return f"| {column} | {len(results)} | {mean:.2f} | {own_mean:.2f} | {over} | {worst.ratio:.1f} ({worst}) |"


def draw(results: list[Result], path: Path) -> None:
    from matplotlib import pyplot

    pyplot.rcParams |= {"svg.fonttype": "none", "font.size": 7}
    ratios = {(result.column, result.cell): result.ratio for result in results}
    columns = list(dict.fromkeys(result.column for result in results))
    measured = {(result.cell.call, result.cell.memory) for result in results}
    rows = [(call, memory) for call in CALLS for memory in MEMORIES if (call, memory) in measured]
    size = (2 + 1.3 * len(columns), 1.6 + 0.13 * len(rows))
    figure, panels = pyplot.subplots(1, len(columns), figsize=size, sharey=True, squeeze=False, layout="constrained")
    for panel, column in zip(panels[0], columns, strict=True):
        grid = [[log2(ratios.get((column, Cell(*row, size)), nan)) for size in SIZES] for row in rows]
        image = panel.imshow(grid, cmap="RdBu_r", vmin=-3, vmax=3, aspect="auto", interpolation="none")
        for y, line in enumerate(grid):
            for x in (x for x, value in enumerate(line) if value > log2(TARGET)):
                colour = "white" if line[x] > 2 else "black"
                panel.text(x, y, f"{2 ** line[x]:.1f}", ha="center", va="center", size=6, color=colour)
        panel.set(title=column, facecolor="0.8")
        panel.set_xticks(range(len(SIZES)), map(size_text, SIZES), rotation=90)
    panels[0][0].set_yticks(range(len(rows)), [", ".join(row) for row in rows])
    bar = figure.colorbar(image, ax=panels, location="top", shrink=0.5, label="gpurun's time over the peer's")
    bar.set_ticks(range(-3, 4), labels=["1/8 or less", "1/4", "1/2", "1", "2", "4", "8"])
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("times", type=Path, help="compare.py's output")
    parser.add_argument("picture", type=Path)
    options = parser.parse_args()
    results = read(options.times)
    print("| | Cells | Mean | Mean with own shares | Over 1.1 | Worst cell |", "|---" * 6 + "|", sep="\n")
    for column, found in groupby(results, lambda result: result.column):
        print(summary_row(column, found))
    draw(results, options.picture)


if __name__ == "__main__":
    main()
