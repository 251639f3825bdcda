"""The last line of scripts/test is never clean after a failure."""

import sys

import pytest

from harness import ROOT, run

PASSED = '<testcase classname="a" name="good"/>'
FAILED = '<testcase classname="a" name="bad"><failure/></testcase>'
SKIPPED = '<testcase classname="a" name="far"><skipped message="needs a GPU"/></testcase>'


@pytest.mark.parametrize(
    ("status", "cases", "named", "total"),
    [
        (0, PASSED + SKIPPED, "skipped: a.far: needs a GPU", "1 passed, 0 failed, 1 skipped"),
        (1, PASSED + FAILED, "failed: a.bad", "1 passed, 1 failed"),
        (1, PASSED, "failed: Step: exit status 1", "1 passed, 1 failed"),
        (0, "", "failed: Step: no test ran", "0 passed, 1 failed"),
        (0, "<cut", "failed: Step: ", "0 passed, 1 failed"),
    ],
)
def test_the_total(tmp_path, status, cases, named, total):
    report = tmp_path / "report.xml"
    report.write_text(f"<testsuite>{cases}</testsuite>")
    done = run(
        [sys.executable, ROOT / "scripts/total.py", "--step", "Build", 0, 1, "", "--step", "Step", status, 1, report]
    )
    assert done.stdout.startswith(named)
    assert done.stdout.splitlines()[-1] == total
    assert done.returncode == (0 if ", 0 failed" in total else 1)
