"""The table and the plot of a comparison."""

from itertools import product
from math import inf, nan
from pathlib import Path

# Microseconds for each work, size in bytes, number of ranks, use of MPS, and side.
Times = dict[tuple[str, int, int, bool, str], float]
# Nanoseconds of the MPI alone, and added by gpurun, for each work, start of CUDA, and use of a large array.
HostCalls = dict[tuple[str, bool, bool], tuple[float, float]]

TITLES = {
    "latency": "One-way time",
    "window": "Message in a window",
    "allreduce": "Allreduce",
    "bcast": "Bcast",
    "alltoall": "Alltoall",
    "halo": "Strided halo",
    "solver": "Solver step",
}


def size_text(size: int) -> str:
    return f"{size >> 20} MiB" if size >= 1 << 20 else f"{size >> 10} KiB" if size >= 1 << 10 else f"{size} B"


def time_text(microseconds: float) -> str:
    if microseconds == inf:
        return "failed"
    return f"{microseconds:.1f}" if microseconds < 100 else f"{microseconds:.0f}"


def target_met(work: str, size: int, mps: bool, lead: float) -> bool:
    if work == "latency":
        return lead >= (5 if size <= 64 << 10 and not mps else 1 / 1.05)
    return lead >= 2 if work == "allreduce" else lead > 1 or work == "window"


def host_target_met(work: str, cuda: bool, added: float) -> bool:
    if cuda:
        return added <= 250 or work == "allreduce"
    return added <= 50


def sizes_of(times: Times, work: str) -> list[int]:
    return sorted({size for name, size, *_ in times if name == work})


def write_table(times: Times, host_calls: HostCalls, path: Path) -> None:
    columns = sorted({(ranks, mps) for _, _, ranks, mps, _ in times})
    lines = [
        "| Work | Size | " + " | ".join(f"{ranks} ranks{', MPS' * mps}" for ranks, mps in columns) + " |",
        "|---|---|" + "---|" * len(columns),
    ]
    for work, title in TITLES.items():
        for size in sizes_of(times, work):
            cells = []
            for ranks, mps in columns:
                own, peer = (times.get((work, size, ranks, mps, side), inf) for side in ("gpurun", "peer"))
                cell = f"{time_text(own)} / {time_text(peer)}"
                cells.append(cell if target_met(work, size, mps, peer / own) else f"**{cell}**")
            lines.append(f"| {title} | {size_text(size)} | {' | '.join(cells)} |")
    lines += ["", "| Host calls | The MPI alone | No CUDA, heap | No CUDA, array | CUDA, heap | CUDA, array |"]
    lines.append("|---" * 6 + "|")
    for work in dict.fromkeys(work for work, *_ in host_calls):
        cells = []
        for cuda, mapped in product((False, True), repeat=2):
            added = host_calls[work, cuda, mapped][1]
            cells.append(f"+{added:.0f}" if host_target_met(work, cuda, added) else f"**+{added:.0f}**")
        lines.append(f"| {work} | {host_calls[work, False, False][0]:.0f} | {' | '.join(cells)} |")
    path.write_text("\n".join(lines) + "\n")


def write_plot(times: Times, path: Path) -> None:
    from matplotlib import pyplot, ticker

    pyplot.rcParams["svg.fonttype"] = "none"
    ranks = min(key[2] for key in times)
    figure, panels = pyplot.subplots(2, 2, figsize=(9, 6.5), layout="constrained")
    for panel, work in zip(panels.flat, ("latency", "allreduce", "bcast", "alltoall"), strict=True):
        sizes = sizes_of(times, work)
        for side, colour in (("gpurun", "tab:blue"), ("peer", "tab:orange")):
            for mps in (False, True):
                label = ("gpurun" if side == "gpurun" else "CUDA-aware MPI") + ", MPS" * mps
                line = [times.get((work, size, ranks, mps, side), nan) for size in sizes]
                panel.loglog(sizes, line, "--" if mps else "-", marker=".", color=colour, label=label)
        panel.set_xticks(sizes[:3] + sizes[4::2], [size_text(size) for size in sizes[:3] + sizes[4::2]])
        panel.set(title=f"{TITLES[work]}, {ranks} ranks on one GPU", ylabel="microseconds")
        panel.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        panel.yaxis.set_major_formatter("{x:g}")
        panel.minorticks_off()
    panels[0][0].legend()
    figure.savefig(path, metadata={"Date": None, "Creator": None})
    pyplot.close(figure)
