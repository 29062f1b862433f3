"""Ends the stack if its command is killed too hard to do so itself.

It reads `+PID` and `-PID` lines from a pipe that only the command holds, so it sees that pipe
close however the command dies. It runs as a plain script, and imports nothing of ours.
"""

import os
import signal
import sys
import time

_GRACE_S = 2.0


def main() -> None:
    groups: set[int] = set()
    for line in sys.stdin:
        (groups.add if line.startswith("+") else groups.discard)(int(line[1:]))
    groups = _signal(groups, signal.SIGTERM)
    deadline = time.monotonic() + _GRACE_S
    while groups and time.monotonic() < deadline:
        time.sleep(0.05)
        groups = _signal(groups, 0)
    _signal(groups, signal.SIGKILL)


def _signal(groups: set[int], number: int) -> set[int]:
    """Returns the groups that still exist."""
    reached = set()
    for group in groups:
        try:
            os.killpg(group, number)
        except (ProcessLookupError, PermissionError):
            continue
        reached.add(group)
    return reached


if __name__ == "__main__":
    main()
