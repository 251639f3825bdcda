"""Retry in the preloaded library, against stand-in transports that a component loads with dlopen."""

import os
import re
import signal
import socket

import pytest

from harness import INTERCEPT, run
from transports import FAKE_DEVICES, OPEN_TRANSPORT, psm_node, run_and_react

BASE = {"LD_PRELOAD": f"{INTERCEPT} {FAKE_DEVICES}", "FAKE_TRACE": 1, "GPURUN_RETRY_DELAY": 0.001}
FOREVER = {"GPURUN_RETRY_DELAY": 3600, "GPURUN_RETRY_MAX_DELAY": 3600, "GPURUN_RETRY_COUNT": -1}


def opens(words, *layers, failures=None):
    return run([OPEN_TRANSPORT, *words.split()], BASE, {"FAKE_FAILURES": failures}, *layers)


def calls(result, name):
    return result.stdout.splitlines().count(f"called {name}")


def codes(result):
    return [int(code) for code in re.findall(r"returned (-?\d+)", result.stdout)]


def fact(result, name):
    return float(re.search(rf"\b{name}=(\S+)", result.stdout)[1])


def delays(text):
    return [float(delay) for delay in re.findall(r"retry \d+ of \w+ in (\S+) s", text)]


@pytest.mark.parametrize("scope", ["", "--global"])
@pytest.mark.parametrize(
    ("way", "call", "code"),
    [
        ("ucx", "ucp_init_version", -2),
        ("ucx", "ucp_worker_create", -17),
        ("ucx", "ucp_ep_create", -15),
        ("libfabric", "fi_fabric", -16),
        ("libfabric", "fi_domain", -11),
        ("libfabric", "fi_endpoint", -99),
        ("libfabric", "fi_enable", -98),
        ("libfabric-flags", "fi_domain2", -16),
        ("libfabric-flags", "fi_endpoint2", -16),
        ("libfabric-scalable", "fi_scalable_ep", -12),
        ("libfabric-scalable", "fi_enable", -16),
        ("psm", "psm_ep_open", 25),
        ("psm2", "psm2_ep_open", 23),
    ],
)
def test_each_open_is_retried_alone(tmp_path, scope, way, call, code):
    result = opens(f"{scope} {way}", psm_node(tmp_path, 1), failures=f"{call}:{code}:3")
    assert codes(result) == [0]
    assert calls(result, call) == 4
    others = [line for line in result.stdout.splitlines() if line != f"called {call}"]
    assert len(others) == len(set(others))
    assert result.stderr.count(f"{call} failed") == 3
    assert fact(result, "leaked") == 0


@pytest.mark.parametrize(
    ("way", "call", "code"),
    [
        ("ucx", "ucp_init_version", -14),
        ("ucx", "ucp_worker_create", -5),
        ("ucx", "ucp_ep_create", -6),
        ("ucx-accept", "ucp_ep_create", -15),
        ("libfabric", "fi_endpoint", -22),
        ("libfabric", "fi_enable", -9),
        ("libfabric", "fi_control", -16),
        ("libfabric-accept", "fi_endpoint", -16),
        ("psm2", "psm2_ep_open", 12),
    ],
)
def test_what_cannot_pass_or_be_repeated_comes_back_at_once(tmp_path, way, call, code):
    result = opens(way, psm_node(tmp_path, 1), FOREVER, failures=f"{call}:{code}:-1")
    assert (codes(result), calls(result, call), result.stderr) == ([code], 1, "")


@pytest.mark.parametrize(("way", "code"), [("psm", 21), ("psm2", 23)])
def test_psm_is_retried_when_busy_but_not_when_absent(tmp_path, way, code):
    busy = opens(way, psm_node(tmp_path / "busy", 0), {"GPURUN_RETRY_COUNT": 2})
    absent = opens(way, psm_node(tmp_path / "absent", 0, device=False), FOREVER)
    assert codes(busy) == codes(absent) == [code]
    assert (calls(busy, f"{way}_ep_open"), calls(absent, f"{way}_ep_open")) == (3, 1)
    assert absent.stderr == ""


@pytest.mark.parametrize("way", ["psm", "psm2"])
def test_a_job_gets_the_context_that_the_last_one_frees_late(tmp_path, way):
    node = psm_node(tmp_path, 1)
    assert codes(opens(way, node, {"FAKE_PSM_LINGER_MS": 3_600_000})) == [0]
    assert opens(way, node, {"GPURUN_RETRY_COUNT": 0}).returncode == 1

    def free(_):
        (tmp_path / "context-0").write_bytes(b"")

    defaults = {"GPURUN_RETRY_DELAY": None}
    result = run_and_react([OPEN_TRANSPORT, way], BASE, node, defaults, folder=tmp_path, cue="retry 2", react=free)
    assert codes(result) == [0]


def test_the_last_failure_is_returned_unchanged_and_later_ones_do_not_wait():
    failures = "ucp_worker_create:-15:2 ucp_worker_create:-17:-1 fi_domain:-16:-1"
    result = opens("ucx ucx libfabric", {"GPURUN_RETRY_COUNT": 3}, failures=failures)
    assert codes(result) == [-17, -15, -16]
    assert (calls(result, "ucp_worker_create"), calls(result, "fi_domain")) == (5, 1)
    assert result.stderr.count("giving up after 3 retries") == 1
    assert "/dev/shm" in result.stderr and "--retry-count" in result.stderr


@pytest.mark.parametrize(("way", "code"), [("libfabric", -22), ("libfabric-scalable", -12)])
@pytest.mark.parametrize(("device", "tries"), [(True, 4), (False, 1)])
def test_libfabric_over_psm2_retries_at_one_layer(tmp_path, way, code, device, tries):
    result = opens(way, psm_node(tmp_path, 0, device), {"FI_PROVIDER": "psm2", "GPURUN_RETRY_COUNT": 3})
    assert (codes(result), calls(result, "psm2_ep_open")) == ([code], tries)


def test_a_layered_provider_retries_at_one_layer():
    result = opens("libfabric", {"FI_PROVIDER": "layered", "GPURUN_RETRY_COUNT": 3}, failures="fi_fabric:-16:-1")
    assert (codes(result), calls(result, "fi_fabric")) == ([-16], 4)


@pytest.mark.parametrize("where", ["", "--thread"])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT])
def test_a_handled_stop_signal_ends_the_wait_and_reaches_the_program(tmp_path, where, number):
    command = [OPEN_TRANSPORT, "--handle-stop", *where.split(), "psm2", "psm2"]
    node = psm_node(tmp_path, 0)
    result = run_and_react(
        command, BASE, node, FOREVER, folder=tmp_path, cue="retry 1", react=lambda pid: os.kill(pid, number)
    )
    assert (codes(result), calls(result, "psm2_ep_open")) == ([23, 23], 2)
    assert (fact(result, "stop"), fact(result, "handler")) == (number, 1)


def test_an_unhandled_stop_signal_ends_the_process(tmp_path):
    def stop(pid):
        os.kill(pid, signal.SIGTERM)

    node = psm_node(tmp_path, 0)
    result = run_and_react([OPEN_TRANSPORT, "psm2"], BASE, node, FOREVER, folder=tmp_path, cue="retry 1", react=stop)
    assert result.returncode == -signal.SIGTERM


def test_a_profiler_does_not_spoil_an_open(tmp_path):
    slow = psm_node(tmp_path, 1) | {"FAKE_PSM_OPEN_MS": 200}
    assert codes(opens("--profile psm2", slow, {"LD_PRELOAD": FAKE_DEVICES})) == [23]
    result = opens("--profile psm2", slow)
    assert (codes(result), calls(result, "psm2_ep_open")) == ([0], 1)


def test_a_profiler_does_not_cut_a_delay_short_and_keeps_sampling():
    fixed = {"GPURUN_RETRY_DELAY": 0.2, "GPURUN_RETRY_FACTOR": 1, "GPURUN_RETRY_JITTER": 0}
    result = opens("--profile ucx", fixed, failures="ucp_ep_create:-15:2")
    assert codes(result) == [0]
    assert fact(result, "seconds") >= 0.4
    assert fact(result, "samples") > 10


def test_a_retry_logs_one_line_and_one_report_record(tmp_path):
    report = tmp_path / "report"
    settings = {"GPURUN_RANK": 3, "GPURUN_RETRY_JITTER": 0, "GPURUN_REPORT_FILE": report}
    result = opens("ucx", settings, failures="ucp_ep_create:-15:2")
    start = f"gpurun: {socket.gethostname()} rank 3: ucp_ep_create failed with UCS_ERR_BUSY (-15); retry"
    assert result.stderr.splitlines() == [f"{start} 1 of 10 in 0.001 s", f"{start} 2 of 10 in 0.002 s"]
    assert report.read_text() == "retry ucp_ep_create\n" * 2


@pytest.mark.parametrize(
    ("settings", "lines"),
    [
        ({"GPURUN_RETRY_LOG": "stdout"}, (2, 0)),
        ({"GPURUN_RETRY_LOG": "off"}, (0, 0)),
        ({"GPURUN_LOG_LEVEL": "quiet"}, (0, 0)),
        ({"GPURUN_RANK": 999}, (0, 0)),
        ({"GPURUN_RANK": 999, "GPURUN_LOG_LEVEL": "verbose"}, (0, 2)),
    ],
)
def test_where_retries_are_logged(settings, lines):
    result = opens("ucx", settings, failures="ucp_ep_create:-15:2")
    assert codes(result) == [0]
    assert (len(delays(result.stdout)), len(delays(result.stderr))) == lines


def test_one_high_rank_speaks_for_its_node(tmp_path):
    settings = {"GPURUN_JOB_DIR": tmp_path, "GPURUN_RETRY_COUNT": 4}
    logs = [opens("ucx", settings, {"GPURUN_RANK": rank}, failures="ucp_ep_create:-15:-1").stderr for rank in (10, 11)]
    assert len(delays(logs[0])) == 2 and "giving up" in logs[0]
    assert logs[1] == ""


def test_a_negative_count_has_no_limit():
    result = opens("ucx", {"GPURUN_RETRY_COUNT": -1, "GPURUN_RETRY_DELAY": 0}, failures="ucp_ep_create:-15:2000")
    assert (codes(result), calls(result, "ucp_ep_create")) == ([0], 2001)
    assert len(delays(result.stderr)) == 17


def test_mvapichs_variables_give_a_fixed_delay(tmp_path):
    mvapich = {"MV2_PSM_EP_OPEN_RETRY_COUNT": 2, "MV2_PSM_EP_OPEN_RETRY_SECS": 1}
    node = psm_node(tmp_path, 0)
    assert delays(opens("psm", node, mvapich, {"GPURUN_RETRY_DELAY": None}).stderr) == [1, 1]
    own = {"GPURUN_RETRY_COUNT": 3, "GPURUN_RETRY_JITTER": 0}
    assert delays(opens("psm", node, mvapich, own).stderr) == [0.001, 0.002, 0.004]
