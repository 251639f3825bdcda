"""The stand-in transports, and a way to act once a job has begun to retry."""

import time
from concurrent.futures import ThreadPoolExecutor

from harness import BUILD, TIME_LIMIT, run

OPEN_TRANSPORT = BUILD / "tests/programs/retry/open-transport"
FAKE_DEVICES = BUILD / "tests/fakes/transport/libfake-devices.so"


def psm_node(folder, contexts, device=True):
    """The layer for a node with that many PSM contexts. FAKE_DEVICES must be preloaded too."""
    folder.mkdir(exist_ok=True)
    for name in [f"context-{index}" for index in range(contexts)] + (["hfi1_0", "ipath"] if device else []):
        (folder / name).touch()
    return {"FAKE_PSM_DIR": folder}


def wait_for(log, cue, give_up=lambda: False):
    deadline = time.monotonic() + TIME_LIMIT
    while cue not in log.read_text(errors="replace") and not give_up() and time.monotonic() < deadline:
        time.sleep(0.02)


def run_and_react(command, *layers, folder, cue, react):
    """Runs `command`, and calls `react(pid)` once `cue` has appeared on its stderr."""
    log, pid = folder / "stderr", folder / "pid"
    log.write_text("")
    wrapper = ["sh", "-c", 'echo $$ >"$1"; exec 2>"$2"; shift 2; exec "$@"', "sh", pid, log]
    with ThreadPoolExecutor() as pool:
        job = pool.submit(run, [*wrapper, *command], *layers)
        wait_for(log, cue, job.done)
        if not job.done():
            react(int(pid.read_text()))
        result = job.result()
    result.stderr = log.read_text(errors="replace")
    assert cue in result.stderr, result
    return result
