"""Sums up the steps of scripts/test: names what was skipped and what failed, and ends with the total."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from xml.etree import ElementTree

# "passed", "failed" or "skipped", and what that is said of.
Outcome = tuple[str, str]


def cases(report: str) -> Iterator[Outcome]:
    for case in ElementTree.parse(report).iter("testcase"):
        name = f"{case.get('classname')}.{case.get('name')}"
        skipped = case.find("skipped")
        if case.find("failure") is not None or case.find("error") is not None:
            yield "failed", name
        elif skipped is not None:
            yield "skipped", " ".join(f"{name}: {skipped.get('message', '')}".split())
        elif case.get("status") == "notrun":
            yield "skipped", f"{name}: disabled"
        else:
            yield "passed", name


def outcomes_of(step: str, status: int, report: str) -> list[Outcome]:
    try:
        outcomes = list(cases(report)) if report else []
    except (OSError, ElementTree.ParseError) as error:
        return [("failed", f"{step}: {error}")]
    # A build or lint has no cases, and a leak is found only after the last case has passed.
    if status != 0 and all(result != "failed" for result, _ in outcomes):
        outcomes.append(("failed", f"{step}: exit status {status}"))
    elif report and not outcomes:
        outcomes.append(("failed", f"{step}: no test ran"))
    return outcomes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--step", nargs=4, action="append", required=True, metavar=("NAME", "STATUS", "SECONDS", "XML"))
    steps = parser.parse_args().step
    outcomes = [each for name, status, _, report in steps for each in outcomes_of(name, int(status), report)]

    for wanted in ("skipped", "failed"):
        for result, text in outcomes:
            if result == wanted:
                print(f"{result}: {text}")
    for name, _, seconds, _ in steps:
        print(f"{seconds:>5} s  {name}")
    counts = Counter(result for result, _ in outcomes)
    skipped = f", {counts['skipped']} skipped" if counts["skipped"] else ""
    print(f"{counts['passed']} passed, {counts['failed']} failed{skipped}")
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
