"""Lines from manuals, and random host files, mean under gpurun what they mean to their own launchers.

The launchers are the real ones, but for srun and PALS, which are stand-ins.
"""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import ROOT
from layouts import LAUNCHERS, Site

LINES = [line for line in (ROOT / "tests/launch_lines.txt").read_text().splitlines() if line and line[0] != "#"]


def require(*dialects):
    for dialect in dialects:
        if not LAUNCHERS[dialect].launcher:
            pytest.skip(f"{LAUNCHERS[dialect].name} is not installed")


def verdict(cluster, line):
    dialect, words = line.split(" ", 1)
    site = Site(cluster, dialect)
    own = site.by_launcher(words)
    # The manuals are for either version, and some lines are for no job.
    for other in [("openmpi5", True), ("openmpi", False), ("openmpi5", False)] * (dialect == "openmpi"):
        if own.status != 0:
            site = Site(cluster, *other)
            own = site.by_launcher(words)
    if own.status != 0 or not own.layout:
        return f"its own launcher fails: {own}"
    got = site.by_gpurun(words)
    if got.status == 0 and got.layout == own.layout:
        return "runs"
    if "give --mpmd" in got.errors:
        got = site.by_gpurun(f"--mpmd {words}")
        if got.status == 0 and got.layout == own.layout:
            return "gets a line"
    if got.status != 125 or got.layout:
        return f"misread: {got}, not {own.layout}"
    offered = [site.run(each) for each in got.offered_lines]
    return "gets a line" if any(each.layout == own.layout for each in offered) else f"no line works: {got} {offered}"


@pytest.mark.slow
def test_lines_from_manuals(cluster):
    require(*LAUNCHERS)
    with ThreadPoolExecutor(3) as pool:
        verdicts = dict(zip(LINES, pool.map(lambda line: verdict(cluster, line), LINES), strict=True))
    print(*(f"{each[:11]}: {line}" for line, each in verdicts.items() if each != "runs"), sep="\n")
    faults = [f"{line}\n    {each}" for line, each in verdicts.items() if each not in ("runs", "gets a line")]
    assert not faults, "\n".join(faults)
    assert len(verdicts) >= 150
    assert Counter(verdicts.values())["runs"] >= 0.8 * len(verdicts)


def random_job(draw, is_hydra):
    """A host file in the launcher's own form, and flags of that launcher."""
    hosts = draw.sample(["alpha", "beta", "gamma"], draw.randint(1, 3))
    if draw.random() < 0.3:
        lines = [host for host in hosts for _ in range(draw.randint(1, 3))]
        draw.shuffle(lines)
    else:
        repeats = draw.sample(hosts, 1) if is_hydra and draw.random() < 0.4 else []
        form = "{}:{}" if is_hydra else draw.choice(["{} slots={}", "{} slots={} max_slots=4"])
        lines = [form.format(host, draw.randint(1, 3)) for host in hosts + repeats]
    flags = [f"-n {draw.randint(1, 8)}"] * (draw.random() < 0.8)
    each = draw.randint(1, 3)
    layouts = [f"-ppn {each}"] if is_hydra else [f"-npernode {each}", "--map-by node", f"--map-by ppr:{each}:node"]
    flags += draw.sample(layouts, 1) * (draw.random() < 0.5)
    return "\n".join(lines) + "\n", flags


@pytest.mark.parametrize("dialect", ["openmpi", pytest.param("openmpi5", marks=pytest.mark.slow), "hydra"])
def test_random_host_files_and_flags(cluster, dialect):
    require(dialect)

    def compare(seed):
        draw, site = random.Random(seed), Site(cluster, dialect, in_job=False)
        text, flags = random_job(draw, dialect == "hydra")
        (site.folder / "HOSTFILE").write_text(text)
        file_flag = draw.choice(["-f", "-machinefile", "--hostfile"] if dialect == "hydra" else ["--hostfile"])
        flags.append(f"{file_flag} HOSTFILE")
        own = site.by_launcher(" ".join([*flags, "APP"]))
        passed_on = [" ".join(f"--launcher-arg={word}" for word in flag.split()) for flag in flags]
        words = " ".join(
            [*(draw.choice([one, one, other]) for one, other in zip(flags, passed_on, strict=True)), "APP"]
        )
        got = site.by_gpurun(words)
        if got.layout == own.layout:
            return "same"
        return "told" if got.has_warned else f"{text!r} {words}: {got}, not {own}"

    with ThreadPoolExecutor(3) as pool:
        verdicts = Counter(pool.map(compare, range(30)))
    assert not set(verdicts) - {"same", "told"}, "\n".join(verdicts)
    assert verdicts["same"] >= 20, verdicts


@pytest.mark.parametrize("dialect", ["openmpi", "openmpi5", "hydra", "intel", "srun"])
@pytest.mark.parametrize(
    ("words", "hosts"),
    [
        ("-hosts beta,gamma -ppn 2 -genv A 1", "beta beta gamma gamma"),
        ("--host beta,gamma -npernode 2 --mca pml ob1", "beta beta gamma gamma"),
        ("--nodelist=beta,gamma --ntasks=4 --ntasks-per-node=2 --cpus-per-task=8 --mpi=pmix", "beta beta gamma gamma"),
        ("--host beta:2,gamma:2 --map-by node", "beta gamma beta gamma"),
    ],
)
def test_a_flag_works_on_whichever_launcher_runs_the_job(cluster, dialect, words, hosts):
    require(*{dialect} - {"srun"})
    got = Site(cluster, dialect, in_job=False).by_gpurun(f"{words} APP")
    assert got.layout == [f"{host}/0" for host in hosts.split()], got


def test_hydras_file_keeps_its_order_under_open_mpi(cluster):
    site = Site(cluster, "openmpi", in_job=False)
    (site.folder / "HOSTFILE").write_text("gamma:1\nalpha:2\ngamma:1\n")
    assert site.by_gpurun("-f HOSTFILE -n 5 APP").layout == ["gamma/0", "alpha/0", "alpha/0", "gamma/0", "gamma/0"]
