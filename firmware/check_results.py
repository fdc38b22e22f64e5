"""Compares the firmware suite's results on each target with those on the host.

Usage: check_results.py HOST_OUTPUT TARGET_OUTPUT...
"""

import sys
from collections.abc import Iterator
from pathlib import Path

from suite_output import CaseResult, read_results

# Relative to the largest output. Targets round differently, and iterations amplify the difference.
TOLERANCE = 1e-4


def find_mismatches(actual: CaseResult, expected: CaseResult) -> Iterator[str]:
    if actual.status != expected.status or actual.status < 0:
        yield f"the status is {actual.status}, and {expected.status} on the host"
    if actual.workspace != expected.workspace:
        yield f"the workspace is {actual.workspace} bytes, and {expected.workspace} on the host"
    bound = TOLERANCE * max(map(abs, expected.outputs), default=0)
    for index, (value, reference) in enumerate(zip(actual.outputs, expected.outputs, strict=True)):
        if not abs(value - reference) <= bound:
            yield f"output {index} is {value}, and {reference} on the host"
            break


def main() -> int:
    host, *targets = (read_results(Path(path)) for path in sys.argv[1:])
    failures = [
        f"{path}: {key}: {mismatch}"
        for path, results in zip(sys.argv[2:], targets, strict=True)
        for key, expected in host.items()
        for mismatch in find_mismatches(results[key], expected)
    ]
    print("\n".join(failures) or "Every target agrees with the host.")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
