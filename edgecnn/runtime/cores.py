"""How many cores this process may really use. ONNX Runtime itself ignores container quotas."""

from __future__ import annotations

import os
from pathlib import Path


def usable_cores() -> int:
    """The cores in the affinity mask, or the container's CPU quota if that is less."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, int(min([allowed or 1, *cpu_quotas()])))


def cpu_quotas(root: Path = Path("/")) -> list[float]:
    """Every cgroup limit on this process, in cores. A parent group's limit binds too."""
    mount = root / "sys/fs/cgroup"
    limits = []
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            one = mount / "cpu" / folder
            version_one = f"{_read(one / 'cpu.cfs_quota_us')} {_read(one / 'cpu.cfs_period_us')}"
            limits.append((_read(mount / folder / "cpu.max") or version_one).split())
    return [int(pair[0]) / int(pair[1]) for pair in limits if pair and pair[0].isdigit()]


def _read(path: Path) -> str:
    """Which of these files exist, and may be read, depends on the system."""
    return path.read_text() if os.access(path, os.R_OK) else ""
