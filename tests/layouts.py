"""Where launch lines put their ranks, with and without gpurun, on three hosts that seem to have 64 cores each."""

import os
import re
import shlex
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from cluster import HOSTS
from harness import BUILD, GPURUN, MPIS, OTHER_MPIS, ROOT, run
from jobs import stand_in_slurm

LARGE_NODE = {
    "LD_PRELOAD": BUILD / "tests/fakes/affinity/libmany-cpus.so",
    "HWLOC_SYNTHETIC": "numa:1 package:2 l3:4 core:8 pu:2",
    "HWLOC_THISSYSTEM": 1,
}
LAUNCHERS = {
    "openmpi": MPIS["openmpi"],
    "openmpi5": MPIS["openmpi5"],
    "hydra": MPIS["mpich"],
    "intel": OTHER_MPIS["intel"],
    # gpurun does not drive PALS, so its lines are run by Hydra.
    "pals": MPIS["mpich"],
}
_WHERE = """#!/bin/sh
rank=${OMPI_COMM_WORLD_RANK:-${PALS_RANKID:-${PMI_RANK:-$SLURM_PROCID}}}
echo "$rank ${FAKE_NODE:-${SLURMD_NODENAME:-$(cat /proc/sys/kernel/hostname)}} $1" >>"${0%/*}/ranks"
"""


@dataclass
class Outcome:
    status: int
    # The host and the program of each rank.
    layout: list
    errors: str

    @property
    def offered_lines(self):
        return re.findall(r"^gpurun:     (.*)", self.errors, re.M)

    @property
    def has_warned(self):
        return "gpurun: warning" in self.errors or "gpurun: error" in self.errors


class Site:
    """A folder from which lines of one dialect are run. `APP` in a line is a program that says where it runs."""

    def __init__(self, cluster, dialect, in_job=True):
        self.cluster, self.dialect = cluster, dialect
        self.folder = folder = Path(tempfile.mkdtemp(dir=cluster.folder))
        self._script("where", _WHERE)
        (folder / "FOLDER").mkdir()
        (folder / "FILE").touch()
        (folder / "HOSTFILE").write_text(
            "".join(host + " slots=4" * dialect.startswith("openmpi") + "\n" for host in HOSTS)
        )
        exports = shlex.quote(
            "unset FAKE_HIDDEN_GPUS; export "
            + shlex.join(f"{name}={value}" for name, value in LARGE_NODE.items())
            + ";"
        )
        skip_options = 'while [ "${1#-}" != "$1" ]; do [ "$1" != -p ] || shift; shift; done; host=$1; shift'
        ssh = self._script("ssh", f'#!/bin/sh\n{skip_options}\nexec {cluster.folder}/ssh "$host" {exports} "$@"\n')
        agents = {name: ssh for name, value in cluster.env.items() if str(value).endswith("/ssh")}
        self.layers = [cluster.env, agents, LARGE_NODE, {"PATH": f"{folder}:{GPURUN.parent}:{os.environ['PATH']}"}]
        if dialect == "srun":
            self.launcher = "srun"
            self.layers.append(stand_in_slurm(folder, "alpha,beta,gamma") | self.layers[-1])
            self.layers.append({"SLURM_NTASKS": 12})
            return
        mpi = LAUNCHERS[dialect]
        self.launcher = mpi.launcher
        network = {"HYDRA_IFACE": None, "I_MPI_HYDRA_IFACE": None}
        # Sites run side by side, and an ending Open MPI 4 removes the folder in which another is about to make its own.
        session = {"OMPI_MCA_orte_tmpdir_base": folder}
        self.layers += [mpi.env, network, session, {"GPURUN_LAUNCH_LAUNCHER": mpi.launcher}]
        if in_job:
            self.layers.append(self._job())
        if dialect == "pals":
            self.launcher = shutil.copy(ROOT / "tests/fakes/pals/mpiexec.py", folder / "mpiexec")

    def _script(self, name, text):
        (self.folder / name).write_text(text)
        (self.folder / name).chmod(0o755)
        return self.folder / name

    def _job(self):
        if self.dialect.startswith("openmpi"):
            job = {"SLURM_JOBID": 1, "SLURM_JOB_ID": 1, "SLURM_JOB_NUM_NODES": 3, "SLURM_NTASKS": 24}
            return job | {
                "SLURM_NODELIST": "alpha,beta,gamma",
                "SLURM_TASKS_PER_NODE": "8(x3)",
                "OMPI_MCA_plm": "rsh",
                "PRTE_MCA_plm": "ssh",
            }
        (self.folder / "nodes").write_text("alpha\nbeta\ngamma\n")
        return {"PBS_NODEFILE": self.folder / "nodes", "PBS_ENVIRONMENT": "PBS_BATCH", "PBS_JOBID": 1}

    def run(self, line):
        """`line` is a whole command for a shell."""
        programs = iter(range(100))
        line = line.replace("-exec FILE", f"-exec {self.folder}/ssh")
        line = re.sub(r"\bAPP\b", lambda _: f"{self.folder}/where {next(programs)}", line)
        command = [*self.cluster.on("alpha"), "env", "-C", self.folder, "sh", "-c", line]
        written = self.folder / "ranks"
        for _ in range(2):
            try:
                result = run(command, *self.layers, timeout=20)
                break
            except AssertionError:
                # Now and then, Open MPI's launchers hang by themselves when their ranks end at once.
                written.unlink(missing_ok=True)
        else:
            result = run(command, *self.layers)
        rows = [row.split() for row in written.read_text().splitlines()] if written.exists() else []
        written.unlink(missing_ok=True)
        layout = [f"{host}/{program}" for _, host, program in sorted(rows, key=lambda row: int(row[0]))]
        return Outcome(result.returncode, layout, result.stderr)

    def by_launcher(self, words):
        return self.run(f"{self.launcher} {words}")

    def by_gpurun(self, words):
        return self.run(f"gpurun {words}")
