"""Load time, first answer and peak memory, which only a fresh process can show."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from time import perf_counter

from ..runtime.errors import ModelError
from .machine import peak_memory
from .target import Target
from .workload import load_workload

# -I keeps the working folder off the path, so the child imports this very edgecnn.
_CHILD = (
    "import sys, json; sys.path[:] = json.loads(sys.argv[1]); "
    "from edgecnn.measure.cold import report; report(sys.argv[2])"
)


@dataclass(frozen=True)
class ColdStart:
    """`first_answer_ms` is the first call after loading; `peak_bytes` is the whole process's."""

    load_ms: float
    first_answer_ms: float
    peak_bytes: int | None


def measure_cold_start(file: str, target: Target, shape: Sequence[int]) -> ColdStart:
    """Load and run the model in a new process."""
    path = [str(Path(__file__).parents[2]), *filter(None, sys.path)]
    job = json.dumps([file, asdict(target), list(shape)])
    command = [sys.executable, "-I", "-c", _CHILD, json.dumps(path), job]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        cause = (done.stderr.strip().splitlines() or [f"exit {done.returncode}"])[-1]
        raise ModelError(f"{file}: it did not run in a new process ({cause})")
    return ColdStart(**json.loads(done.stdout.splitlines()[-1]))


def report(job: str) -> None:
    """The child's side."""
    file, target, shape = json.loads(job)
    start = perf_counter()
    workload = load_workload(file, Target(**target), shape)
    loaded = perf_counter()
    workload.call()
    answered = perf_counter()
    workload.call()  # ONNX Runtime plans its memory on the first run and takes it on the second
    cold = ColdStart((loaded - start) * 1e3, (answered - loaded) * 1e3, peak_memory())
    print(json.dumps(asdict(cold)))
