"""Measured time for each node, from ONNX Runtime's profiler."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir

from ..measure.target import Target
from ..measure.workload import generated_feeds
from ..runtime.cores import usable_cores
from ..runtime.session import cpu_session, create_session, session_options
from ..support.outputs import temporary_folder

OTHER = "(layout changes and conversions)"
_RUNS = 15  # enough for a median that ignores the first, cold ones
_FUSED = ("Relu", "Clip", "LeakyRelu", "HardSigmoid", "HardSwish", "Sigmoid", "Tanh", "Add")


def profile(
    path: Path, model: ir.Model, target: Target, shape: Sequence[int] = ()
) -> dict[str, float]:
    """Median milliseconds by node name. What is fused into a node is counted with that node."""
    feeds = generated_feeds(cpu_session(path, 1, optimize=False), path, target.batch, shape)
    with temporary_folder() as scratch:
        options = session_options(target.threads or usable_cores())
        options.enable_profiling, options.profile_file_prefix = True, str(scratch / "profile")
        session = create_session(path, options, target.traits.onnxruntime_name)
        for _ in range(_RUNS):
            session.run(None, feeds)
        events = json.loads(Path(session.end_profiling()).read_bytes())
    kernels = defaultdict(list)
    for event in events:
        if event["name"].endswith("_kernel_time"):
            kernels[event["name"], event["args"]["op_name"]].append(event["dur"] / 1e3)
    # ONNX Runtime names a kernel after a node or a value that went into it.
    nodes = [node for node in model.graph if not node.op_type.endswith("uantizeLinear")]
    named = {str(name): node for node in nodes for name in (node.outputs[0].name, node.name)}
    times: dict[str, float] = defaultdict(float)
    for (kernel, operator), durations in kernels.items():
        matches = [name for name in named if name in kernel]
        node = named[max(matches, key=len)] if matches and not operator.endswith("Linear") else None
        while node and node.op_type in _FUSED and node.op_type not in operator and node.inputs[0]:
            node = node.inputs[0].producer()
        times[str(node.name) if node else OTHER] += float(np.median(durations))
    return dict(times)
