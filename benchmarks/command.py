"""Run an edgecnn command, then print its wall time and peak memory."""

import os
import subprocess
import sys
import time


def measure(*arguments, **options):
    """Seconds and peak megabytes."""
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, "-m", "edgecnn", *map(str, arguments)], **options)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"edgecnn {arguments[0]} failed")
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - start, usage.ru_maxrss * unit / 1e6


if __name__ == "__main__":
    print("{:.0f} s, peak {:,.0f} MB".format(*measure(*sys.argv[1:])))
