"""Plain export as the start of a search, made just as `export` makes it."""

from dataclasses import replace

from ..measure.target import Target
from ..runtime.errors import CheckError
from .build import Builder
from .candidate import Candidate
from .plain import build_plain, with_latencies


def export_plainly(builder: Builder, target: Target) -> list[Candidate]:
    """A file for each precision. The first is the fastest accurate one, with a speed-up of 1."""
    built = [build_plain(builder, one, target) for one in target.traits.precisions]
    plain = sorted(with_latencies(builder, built, target), key=lambda one: one.latency_ms or 0)
    baseline = next(filter(builder.policy.is_allowed, plain), None)
    if baseline is None:
        reason = builder.policy.ruling(plain[0]).reason
        raise CheckError(f"plain export fails its own check: {reason}")
    plain.sort(key=lambda candidate: candidate is not baseline)
    return [replace(c, speedup=(baseline.latency_ms or 1) / (c.latency_ms or 1)) for c in plain]
