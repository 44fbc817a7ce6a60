"""Takes a fixed share of each few milliseconds of its core, at a real-time priority.

slowing.py runs it: python throttle.py FACTOR PARENT. It imports little, so that it starts at once.
"""

import os
import sys
import time

PERIOD = 0.004
# Above every ordinary thread, whatever its niceness, and under the kernel's interrupt threads.
PRIORITY = 1
READY = "slowing"


def throttle(factor: float, parent: int) -> None:
    """Leaves the others one part in factor, for as long as the parent lives."""
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(PRIORITY))
    except PermissionError:
        sys.exit("a real-time priority was refused; it needs CAP_SYS_NICE and real-time runtime")
    print(READY, flush=True)
    free = PERIOD / factor
    # The death signal is set only after the fork, so the parent may have gone before it.
    while os.getppid() == parent:
        started = time.monotonic()
        time.sleep(free)
        # A late wake-up gave the others more, which the spin makes up for, within a bound.
        given = min(time.monotonic() - started, 2 * free)
        while time.monotonic() < started + given * factor:
            pass


if __name__ == "__main__":
    throttle(float(sys.argv[1]), int(sys.argv[2]))
