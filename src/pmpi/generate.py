"""Writes files from the table of calls: generate.py OUTPUT..., each named as a key of WRITERS."""

import re
import sys
from collections.abc import Callable
from itertools import groupby
from pathlib import Path

from calls import CALLS, EXPOSED, Call

NOTICE = "Generated from src/pmpi/calls.py."
# Arguments that say nothing about the buffers.
NOT_FOR_RULES = {"request", "status", "info", "file", "offset", "win", "disp"}


def member(call: Call) -> str:
    return call.name if call.prefix == "MPI" else call.symbol


def served_calls() -> str:
    lines = [f"// {NOTICE}", "#pragma once", "#define GPURUN_SERVED_CALLS(X) \\"]
    for call in CALLS:
        lines.append(f'  X({member(call)}, "P{call.symbol}", ({", ".join(kind for kind, _ in call.arguments)})) \\')
    return "\n".join([*lines, ""])


def post_maker(call: Call) -> str:
    """The C++ that makes a `Post` of a nonblocking collective."""
    names = ["kept.data()" if name == "counts" else name for _, name in call.arguments[:-2]]
    captures = "=, kept = copy_of_counts(counts, comm)" if "kept.data()" in names else "="
    later = f"real.{member(call)}({', '.join([*names, 'whole', 'posted'])})"
    return f"[&] {{ return Post([{captures}](MPI_Comm whole, MPI_Request* posted) {{ return {later}; }}); }}"


def entry(call: Call) -> str:
    names = [name for _, name in call.arguments]
    real = f"real.{member(call)}({', '.join(names)})"
    proceed = f"[&] {{ return {real}; }}"
    handle = next((name for name in ("comm", "win", "file") if name in names), "")
    blamed = f"Blame::{handle}({handle})" if handle else "Blame::comm(MPI_COMM_WORLD)"
    if call.rule:
        told = [name for name in names if name not in NOT_FOR_RULES and (name, call.rule) != ("op", "put")]
        proceed = f"StagedCall{{[&](HostBuffers& host) {{ rules::{call.rule}(host, {', '.join(told)}); }}, {proceed}}}"
    comm = "comm" if "comm" in names else "MPI_COMM_NULL"
    handler = (
        call.handler
        or {
            "blocking": f"run_blocking({comm}, @)",
            "request": f"run_with_request({comm}, Operation::Role::other, request, @)",
            "collective_io": f"run_with_request({comm}, Operation::Role::collective_io, request, @)",
            "split": "begin_split(file, buf, @)",
        }[call.ending]
    )
    declared = ", ".join(f"{kind} {name}" for kind, name in call.arguments)
    lines = [f"int serve_{member(call)}({declared}) {{"]
    if call.awaits is not None:
        lines.append(f"  before_waiting({call.awaits});")
    if not call.handler and not call.rule:
        return "\n".join([*lines, f"  return {real};", "}"])
    if not call.always:
        lines.append(f"  if (!serves({'Trust::trusted' if call.trusted else 'Trust::doubted'})) return {real};")
    if call.shortcut:
        short_way = call.shortcut_handler.replace("@", real)
        lines.append(f"  if ({call.shortcut} && !runtime.abandoned.any()) return {short_way};")
    body = handler.replace("@", proceed).replace("$", post_maker(call))
    if call.served and not call.trusted:
        # A rule changes the arguments, so the second keeps copies.
        body = f"unless_refused([&] {{ return {body}; }}, [=] {{ return {real}; }})"
    lines.append(f'  return guarded("{call.symbol}", [=] {{ return {blamed}; }}, [&] {{ return {body}; }});')
    return "\n".join([*lines, "}"])


def entries() -> str:
    lines = [f"// {NOTICE}", '#include "pmpi/entry.hpp"', "namespace gpurun::pmpi {", "namespace {"]
    lines += [*map(entry, CALLS), "}", "const Entry* entries() {", "  static const Entry table[] = {"]
    lines += [f"    reinterpret_cast<Entry>(serve_{member(call)})," for call in CALLS]
    return "\n".join([*lines, "  };", "  return table;", "}", "}"])


def manual_page() -> str:
    lines = [
        f"<!-- {NOTICE} -->",
        "# MPI calls",
        "",
        "How each call that takes a buffer is served when the buffer is in device memory.",
        "[Device buffers](buffers.md) and [Across nodes](nodes.md) explain the paths and their limits.",
        "",
        "- A call's large-count twin (`_c`) is served in the same way, and so are Open MPI 4's `MPIX_*_init` calls.",
        "- A call that the MPI lacks stays missing.",
        "- The last column is what `--buffers=auto` does on a CUDA-aware MPI.",
    ]
    listed = [call for call in CALLS if call.served and not call.large and call.prefix == "MPI"]
    for family, calls in groupby(listed, lambda call: call.family):
        lines += ["", f"## {family}", "", "| Call | Served | On a CUDA-aware MPI |", "|---|---|---|"]
        for call in calls:
            aware = "left to the MPI" if call.trusted or call.served == EXPOSED else re.sub(";.*", "", call.served)
            if call.family == "Collectives":
                aware = f"the same within a node; else {'left to the MPI' if call.trusted_between_nodes else 'staged'}"
            lines.append(f"| `{call.symbol}` | {call.served} | {aware} |")
    return "\n".join(lines)


WRITERS: dict[str, Callable[[], str]] = {
    "served_calls.hpp": served_calls,
    "entries.cpp": entries,
    "calls.md": manual_page,
}

if __name__ == "__main__":
    for output in map(Path, sys.argv[1:]):
        output.write_text(WRITERS[output.name]() + "\n")
