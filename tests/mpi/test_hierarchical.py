"""Collectives between hosts in network namespaces, on the stand-in driver."""

import pytest

from buffer_jobs import SMALL_PIECES, bytes_between_nodes, bytes_by_path, differential, figure, job, on, scenarios
from cluster import made_up_hosts
from harness import MPIS

OPENMPI = MPIS["openmpi"]
BUFFER = 4 << 20


@pytest.mark.parametrize("hosts", ["alpha:2,beta:2", pytest.param("alpha:1,beta:3", marks=pytest.mark.slow)])
def test_each_collective_agrees_with_the_mpi(cluster, mpi, hosts, report):
    names = [
        "threads_carry_collectives_after_a_barrier",
        "every_collective",
        "every_collective_with_one_host_rank",
        "collectives_go_on_while_a_rank_is_elsewhere",
        "every_operation_in_blocking_calls",
        "a_reduce_scatter_in_place_leaves_the_rest",
    ]
    ranks = sum(int(host[-1]) for host in hosts.split(","))
    pieces = {"GPURUN_BUFFERS_NETWORK_PIECE": "16KiB"}
    scenarios(mpi, names, cluster.env, pieces, ranks=ranks, **on(cluster, hosts, f"--report={report}"))
    assert bytes_between_nodes(report)["hierarchical"] > 0 and bytes_by_path(report)["kernel"] > 0


@pytest.mark.parametrize("words", [[], ["threads"]])
def test_random_programs_in_small_pieces(cluster, mpi, words, report):
    where = on(cluster, "alpha:2,beta:2", "-x", "TMPDIR", "-x", "FAKE_CUDA_LATE=1", f"--report={report}")
    differential(mpi, 4, 8200 + 100 * len(words), 96, cluster.env, SMALL_PIECES, words=["no-windows", *words], **where)
    assert bytes_between_nodes(report)["hierarchical"] > 0


def test_nonblocking_calls_follow_a_barrier(cluster, report):
    where = on(cluster, "alpha:2,beta:2", f"--report={report}")
    scenarios(OPENMPI, ["threads_carry_collectives_after_a_barrier"], cluster.env, ranks=4, **where)
    assert bytes_between_nodes(report).items() >= {"staged": 4 * BUFFER, "hierarchical": 2 * 2 * BUFFER}.items()


@pytest.mark.parametrize(
    ("name", "staged", "carried"),
    [
        ("waits_carry_collectives", 1, 7),
        ("a_deferred_call_keeps_its_counts", 1, 2),
        ("ranks_agree_in_a_small_allreduce", 1, 2),
        ("ranks_agree_in_a_wait", 1, 2),
        ("ranks_agree_with_several_calls_in_flight", 3, 3),
    ],
)
def test_without_threads_they_are_carried_where_all_ranks_wait(cluster, mpi, name, staged, carried, report):
    scenarios(mpi, [name], cluster.env, ranks=4, **on(cluster, "alpha:2,beta:2", f"--report={report}"))
    paths = bytes_between_nodes(report)
    assert (paths["staged"] >> 20, paths["hierarchical"]) == (staged * 4, carried * 2 << 20)


@pytest.mark.parametrize(
    ("names", "staged", "carried"),
    [
        (["threads_are_provided", "ranks_agree_in_a_wait", "ranks_agree_with_several_calls_in_flight"], 4, 5),
        (["threads_listen_before_a_call"], 2, 0),
        (["threads_listen_after_a_call"], 2, 0),
        (["threads_start_a_call_during_a_vote"], 2, 1),
    ],
    ids=["one thread", "a second before", "a second after", "a second during"],
)
@pytest.mark.slow
def test_with_threads_ranks_agree_in_a_wait_unless_a_second_one_comes(cluster, mpi, names, staged, carried, report):
    scenarios(mpi, names, cluster.env, ranks=3, **on(cluster, "alpha:2,beta:1", f"--report={report}"))
    paths = bytes_between_nodes(report)
    assert (paths["staged"] >> 20, paths["hierarchical"]) == (staged * 3, carried * 2 << 20)


@pytest.mark.slow
def test_with_threads_no_order_of_calls_hangs(cluster, mpi):
    names = ["threads_are_provided", "no_call_is_held_up_by_a_vote", "calls_end_in_any_order_before_ranks_have_agreed"]
    pieces = {"GPURUN_BUFFERS_NETWORK_PIECE": "16KiB"}
    scenarios(mpi, names, cluster.env, pieces, ranks=3, **on(cluster, "alpha:2,beta:1"))


def test_without_threads_no_order_of_calls_hangs(cluster, mpi, report):
    names = ["a_deferred_call_ends_while_a_rank_is_elsewhere", "deferred_calls_end_in_any_order"]
    pieces = {"GPURUN_BUFFERS_NETWORK_PIECE": "16KiB"}
    scenarios(mpi, names, cluster.env, pieces, ranks=3, **on(cluster, "alpha:2,beta:1", f"--report={report}"))
    agreeing = 2 * ((1 << 20) + 2 * (16 << 10))
    assert bytes_between_nodes(report)["hierarchical"] > agreeing and bytes_between_nodes(report)["staged"] > 0


@pytest.mark.parametrize("name", ["no_call_is_held_up_by_a_vote", "calls_end_in_any_order_before_ranks_have_agreed"])
def test_agreeing_in_a_wait_hangs_no_order_of_calls(cluster, mpi, name, report):
    pieces = {"GPURUN_BUFFERS_NETWORK_PIECE": "16KiB"}
    scenarios(mpi, [name], cluster.env, pieces, ranks=3, **on(cluster, "alpha:2,beta:1", f"--report={report}"))
    assert bytes_between_nodes(report)["hierarchical"] > 0 and bytes_between_nodes(report)["staged"] > 0


def test_without_all_ranks_nothing_is_agreed(cluster, report):
    where = on(cluster, "alpha:2,beta:2", f"--report={report}")
    layer = {"GPURUN_BUFFERS_ALL_RANKS": "false"}
    scenarios(OPENMPI, ["one_of_each_large_collective"], cluster.env, layer, ranks=4, **where)
    assert [path for path, count in bytes_between_nodes(report).items() if count] == ["staged"]


@pytest.mark.parametrize("setting", ['network_piece = "64KiB"', "nccl = true", "ipc = false"])
def test_nodes_may_differ_in_their_settings(cluster, setting, tmp_path, report):
    config = tmp_path / "config.toml"
    config.write_text(f'[profile.one]\nmatch.host = "beta"\nbuffers.{setting}\n')
    where = on(cluster, "alpha:2,beta:2", "--config", config, f"--report={report}")
    scenarios(OPENMPI, ["one_of_each_large_collective"], cluster.env, ranks=4, **where)
    assert [path for path, count in bytes_between_nodes(report).items() if count] == ["hierarchical"]


def test_a_rank_may_have_no_gpu(cluster, report):
    where = on(cluster, "alpha:2,beta:2", f"--report={report}")
    scenarios(OPENMPI, ["the_last_rank_never_starts_cuda"], cluster.env, ranks=4, **where)
    assert bytes_between_nodes(report)["hierarchical"] == 2 * BUFFER


def test_sums_have_the_same_bits_in_every_run_and_host_sums_are_the_mpis(cluster, mpi):
    def digest(name, *flags):
        return figure(
            "digest", scenarios(mpi, [name], cluster.env, ranks=5, **on(cluster, "alpha:2,beta:2,gamma:1", *flags))
        )

    assert digest("sums_of_floats_on_the_gpu") == digest("sums_of_floats_on_the_gpu")
    assert digest("sums_of_floats_on_the_host") == digest("sums_of_floats_on_the_host", "--no-preload")


def test_private_communicators_are_bounded_and_given_back(cluster, report):
    where = on(cluster, "alpha:2,beta:1", f"--report={report}")
    scenarios(OPENMPI, ["many_communicators_across_nodes"], cluster.env, SMALL_PIECES, ranks=3, **where)
    assert bytes_between_nodes(report)["hierarchical"] == 2 * 64 * 2 * 4096


def test_a_failure_on_one_node_is_an_error_on_all(cluster):
    scenarios(
        OPENMPI, ["a_failed_kernel_is_an_error_on_every_rank"], cluster.env, ranks=4, **on(cluster, "alpha:2,beta:2")
    )


def test_a_killed_rank_ends_the_job(cluster, mpi):
    result = job(
        mpi, 4, "scenarios", ["a_rank_is_killed_between_collectives"], cluster.env, **on(cluster, "alpha:2,beta:2")
    )
    assert result.returncode != 0 and "passed" not in result.stdout


@pytest.fixture(scope="module")
def sixteen_hosts(tmp_path_factory):
    with made_up_hosts(tmp_path_factory.mktemp("sixteen"), 16) as hosts:
        yield hosts


@pytest.mark.slow
@pytest.mark.parametrize(("nodes", "each"), [(2, 2), (2, 4), (4, 2), (16, 2)])
def test_traffic_grows_with_the_nodes_and_not_with_their_ranks(sixteen_hosts, nodes, each, report):
    hosts = list(sixteen_hosts.addresses)[:nodes]
    where = on(sixteen_hosts, ",".join(f"{host}:{each}" for host in hosts), f"--report={report}")
    before = sixteen_hosts.bytes_sent_by("beta")
    scenarios(OPENMPI, ["one_of_each_large_collective"], sixteen_hosts.env, ranks=nodes * each, **where)
    on_the_wire = sixteen_hosts.bytes_sent_by("beta") - before
    # Each node gives one buffer to each of three reductions, and the job gives one to the Bcast and the Allgather.
    alltoall = each * (nodes - 1)
    assert bytes_between_nodes(report) == {
        "staged": 0,
        "pipelined": 0,
        "hierarchical": (3 * nodes + 2 + alltoall) * BUFFER,
        "nccl": 0,
    }
    # The five others cost a node about seven times what it lacks of a buffer, by the MPI's own algorithms.
    assert 0 < on_the_wire - alltoall * BUFFER / nodes < 8 * BUFFER * (nodes - 1) / nodes
