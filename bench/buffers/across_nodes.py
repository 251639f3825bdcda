"""Times large calls between two nodes on device memory, beside the same MPI on host memory. It needs Open MPI."""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from peer_runs import BUILD, environment, output_of

SSH = str(Path(__file__).resolve().parents[2] / "tests/fakes/ssh-by-name")
MADE_UP_HOSTS = {
    "OMPI_MCA_plm": "rsh",
    "OMPI_MCA_plm_rsh_agent": SSH,
    "PRTE_MCA_plm_ssh_agent": SSH,
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}
WITHOUT_NODE_PATHS = {"GPURUN_BUFFERS_SHARED_MEMORY": "false", "GPURUN_BUFFERS_IPC": "false"}
COLLECTIVES = ["allreduce", "reduce", "reduce_scatter_block", "bcast", "allgather", "alltoall"]
MESSAGES = ["ping_pong", "ring"]


def measure(link: str, calls: list[str], flags: list[str], env: dict[str, str], options: argparse.Namespace) -> None:
    def times(memory: str, *more: str) -> list[str]:
        cells = [f"{call}:{memory}:{size}" for call in calls for size in options.sizes]
        command = [str(options.build / "launcher/gpurun"), "--oversubscribe", "--buffers=staged", *flags, *more]
        command += ["-x", "MATRIX_SLOW_REPEATS=6"]
        output: str = output_of([*command, str(options.build / "bench/buffers/matrix"), *cells], env, 120)
        return output.splitlines()

    for on_device, on_host in zip(times("malloc", *options.flag), times("host", "--no-preload"), strict=True):
        cell, device_time = on_device.split()
        call, _, size = cell.split(":")
        host_time = on_host.split()[1]
        print(f"{link},{call},{size},{device_time},{host_time},{float(device_time) / float(host_time):.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", nargs=2, help="without them, two are made up on this machine, which needs root")
    parser.add_argument("--ranks", type=int, default=4, help="on each host, in the collectives")
    parser.add_argument("--sizes", type=int, nargs="+", default=[8, 1 << 20, 4 << 20, 32 << 20])
    parser.add_argument("--mps", action="store_true", help="start one daemon for all ranks of this machine")
    parser.add_argument("--flag", action="append", default=[], help="for gpurun, as in --flag=--nccl")
    parser.add_argument("--build", type=Path, default=BUILD)
    options = parser.parse_args()
    hosts = options.hosts or ["first", "second"]

    def across(ranks: int) -> list[str]:
        return ["--host", ",".join(f"{host}:{ranks}" for host in hosts), "-n", str(2 * ranks)]

    print("link,call,bytes,device_us,host_us,ratio")
    with environment(options.mps) as env:
        between = env if options.hosts else env | MADE_UP_HOSTS
        measure("network", COLLECTIVES, across(options.ranks), between, options)
        measure("network", MESSAGES, across(1), between, options)
        # The MPI's shared memory stands in for a fast network.
        measure("shared memory", MESSAGES, ["-n", "2"], env | WITHOUT_NODE_PATHS, options)


if __name__ == "__main__":
    main()
