"""gpurun_ucx_connect against real UCX listeners on loopback."""

import re
import socket
import subprocess
import threading
from contextlib import contextmanager

import pytest

from harness import BUILD, INTERCEPT, OPENMPI5, TIME_LIMIT, environment, run
from transports import run_and_react, wait_for

PEER = BUILD / "tests/programs/retry/ucx-peer"
QUIET = {"UCX_LOG_FILE": "stderr", "UCX_TLS": "tcp,self"}


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture(params=["system", "conda"])
def ucx(request):
    if request.param == "system":
        return QUIET
    if not (OPENMPI5 / "lib/libucp.so.0").exists():
        pytest.skip("Open MPI 5's UCX is not installed")
    return QUIET | {"LD_LIBRARY_PATH": OPENMPI5 / "lib"}


@contextmanager
def listener(port, answer, ucx):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([PEER, str(port), answer], env=environment(ucx), text=True, **pipes) as process:
        watchdog = threading.Timer(TIME_LIMIT, process.kill)
        watchdog.start()
        try:
            assert process.stdout.readline() == "listening\n"
            yield
        finally:
            watchdog.cancel()
            process.kill()


@pytest.mark.parametrize("preload", [None, INTERCEPT], ids=["alone", "intercepted"])
def test_the_example_connects_to_a_listener_that_starts_late(port, ucx, preload):
    result = run([BUILD / "examples/library/late-listener", port], ucx, {"LD_PRELOAD": preload})
    assert (result.returncode, result.stdout.split()) == (0, ["connecting", "listening", "connected"]), result


def test_giving_up_leaks_nothing_and_calls_no_handler(port, ucx):
    result = run([PEER, port], ucx, {"GPURUN_RETRY_COUNT": 20, "GPURUN_RETRY_DELAY": 0})
    # UCX may not have closed the last try's socket yet.
    assert re.match("status 6, 0 handled, -?[01] leaked: connecting failed", result.stdout), result
    assert "try 21 of 21" in result.stdout


def test_a_rejection_is_final(port, ucx):
    # One connection only: UCX 1.13's listener can abort on the one that follows a rejection.
    with listener(port, "reject", ucx):
        result = run([PEER, port, "connect"], ucx, {"GPURUN_RETRY_DELAY": 3600, "GPURUN_RETRY_MAX_DELAY": 3600})
    assert result.stdout.startswith("status 5, 0 handled"), result


def test_the_programs_handler_hears_only_of_failures_after_the_connection(port, ucx, tmp_path):
    def come_and_go(_):
        with listener(port, "accept", ucx):
            wait_for(tmp_path / "stderr", "connected")

    result = run_and_react([PEER, port], ucx, folder=tmp_path, cue="first try: status 6", react=come_and_go)
    assert "connected, 0 handled" in result.stderr
    assert result.stdout == "peer gone, 1 handled\n"
