"""`edgecnn.export`."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from torch import nn

from ..data.roles import bundled_data
from ..evaluate.budget import DEFAULT_MAX_DROP, Budget, Verdict
from ..evaluate.compare import Comparison
from ..measure.machine import Machine, this_machine
from ..measure.target import Target
from ..networks.description import Description
from ..networks.source import open_source
from ..runtime.card import INPUTS, PRECISIONS
from ..runtime.errors import CheckError, InputError, ProviderError, check_choice, check_count
from ..search.build import Builder
from ..search.candidate import Candidate
from ..search.destination import ExportFiles
from ..search.images import calibration_count, export_roles
from ..search.plain import build_plain, with_latencies
from ..support.outputs import PathLike
from ..support.progress import say
from ..support.units import duration


@dataclass(frozen=True)
class ExportedFile:
    """One precision. `path` is None if it was not written, and `latency_ms` if not measured.

    `failure` says why the verdict is over, and `doubt` why it cannot be told. `miss` names a limit
    on size or latency that the file is past. `comparison` is on the test images if there are any.
    `int8_share` is the percentage of its multiply-adds that are done on 8-bit integers.
    """

    precision: str
    path: Path | None
    bytes: int
    comparison: Comparison
    verdict: Verdict
    failure: str | None
    doubt: str | None
    images_needed: int | None
    latency_ms: float | None
    int8_share: float
    miss: str | None


@dataclass(frozen=True)
class ExportReport:
    """`passed` is set if every file is within the budget, but for those that a limit ruled out.

    `fastest` is the fastest such file at batch 1 on `machine`, or failing that the fastest written.
    """

    files: tuple[ExportedFile, ...]
    fastest: Path | None
    passed: bool
    max_drop: float
    provider: str
    machine: Machine
    notes: tuple[str, ...]


def export(
    model: PathLike | nn.Module,
    *,
    weights: PathLike | None = None,
    data: PathLike | None = None,
    val: PathLike | None = None,
    precision: str | Sequence[str] = (),
    provider: str = "cpu",
    name: str | None = None,
    out: PathLike = "exports",
    input: str = "uint8-nhwc",
    max_drop: float = DEFAULT_MAX_DROP,
    max_size: int | None = None,
    max_latency: float | None = None,
    calibration_images: int | None = None,
    known: bool = False,
    force: bool = False,
    **description: Unpack[Description],
) -> ExportReport:
    """Write ``out/name.PRECISION.onnx`` for each precision, each checked against `model`.

    Args:
        model: A module, zoo name, checkpoint, ``file.py:factory``, ``timm:NAME``,
            ``torchvision:NAME``, ``hf:NAME``, Hugging Face folder or ``.onnx`` classifier.
        weights: A weights file for `model`.
        data: Images to calibrate on. Without `val` or a validation split, some are kept to check.
        val: Images to check on.
        precision: By default fp32, with int8 if there are images, or with fp16 for CUDA.
        provider: Where the files are meant to run.
        name: By default the stem of the weights file, or the model's name.
        out: The folder.
        input: ``"float-nchw"`` leaves normalization out of the graph.
        max_drop: The top-1 accuracy that a file may lose, in points.
        max_size: In bytes. A larger file is not written.
        max_latency: In milliseconds, at batch 1 on this machine. A slower file is not written.
        calibration_images: The most to calibrate on. By default 512 photos, more if smaller.
        known: Add the second output behind `Result.known`, which is fitted to `data`.
        force: Replace files made from other weights.
        description: Labels and preprocessing, where the weights do not bring them.

    Raises:
        CheckError: A file was over the budget, or a limit ruled out every file, or one that was
            asked for by name. The others were written, and the error's `report` describes all of
            them. An unproven file is written, and is no error.
    """
    asked = [precision] if isinstance(precision, str) else list(precision)
    for one in asked:
        check_choice("precision", one, PRECISIONS)
    check_choice("input", input, INPUTS)
    if calibration_images is not None:
        check_count("calibration_images", calibration_images, 100_000)
    budget = Budget(max_drop, max_latency_ms=max_latency, max_bytes=max_size)
    target = Target(provider)
    source = open_source(model, weights, description)
    data = bundled_data(source.card) if data is None else data
    if known and data is None:
        raise InputError("--known needs pictures of the model's classes: pass them with --data")
    can_quantize = data is not None or source.card.precision == "int8"
    precisions, notes = _precisions(asked, target, can_quantize)
    try:
        machine, works = target.machine(), True
    except ProviderError as error:
        if max_latency or not target.traits.is_gpu:  # a GPU's files can be made without one
            raise
        machine, works = this_machine(), False
        notes.append(f"Checked on the CPU; {provider.upper()} latency is unmeasured. {error}")
    if max_latency and (untimed := set(precisions) - set(target.traits.precisions)):
        raise InputError(
            f"{untimed.pop()} is not timed on {provider}, so --max-latency cannot hold"
        )
    places = {
        p: target if works and p not in target.traits.refuses else Target() for p in precisions
    }
    name = _default_name(model, weights) if name is None else name
    destination = ExportFiles(Path(out), name, replace(source.card, input=input), force)
    with destination.claimed([model, weights]) as folder:
        calibration = calibration_images or calibration_count(source.card.preprocessing)
        roles = export_roles(source, data, val, calibration)
        say("Converting to ONNX")
        builder = Builder(
            source, roles, budget, folder, calibration, input, may_stop_early=True, known=known
        )
        built = {one: build_plain(builder, one, places[one]) for one in precisions}
        accurate = filter(builder.policy.is_allowed, built.values())
        timed = [c for c in accurate if works and c.precision in target.traits.precisions]
        built |= {c.precision: c for c in with_latencies(builder, timed, target)}
        files = [_described(builder, c, places[p], destination.path(c)) for p, c in built.items()]
        good = [built[file.precision] for file in files if file.path]
        notes += _speed_notes(files)
        notes += destination.deliver(good, [f.precision for f in files if not f.path], budget)
    fastest = min(
        (file for file in files if file.path and file.latency_ms),
        key=lambda file: (file.verdict != Verdict.WITHIN, file.latency_ms),
        default=None,
    )
    # Among the default precisions, a limit only picks those that keep to it.
    counted = [file for file in files if asked or not good or not file.miss]
    report = ExportReport(
        files=tuple(files),
        fastest=fastest.path if fastest else None,
        passed=all(file.verdict == Verdict.WITHIN and not file.miss for file in counted),
        max_drop=max_drop,
        provider=provider,
        machine=machine,
        notes=(*roles.notes, *builder.notes, *notes),
    )
    unwritten = [file for file in counted if not file.path]
    if failures := [f"{f.precision} was not written: {f.failure or f.miss}" for f in unwritten]:
        raise CheckError("; ".join(failures), report)
    return report


def _precisions(
    asked: list[str], target: Target, can_quantize: bool
) -> tuple[list[str], list[str]]:
    """Those to make, and notes on them."""
    wanted, notes = set(asked or target.traits.precisions), []
    if "int8" in wanted and not can_quantize:
        if asked:
            raise InputError(
                "int8 needs real images to calibrate on: pass --data. They need no labels."
            )
        wanted.remove("int8")
        notes.append("For int8, pass --data with a folder of typical images. They need no labels.")
    for precision in wanted - set(target.traits.precisions):
        notes.append(
            f"{precision} is not meant for {target.provider}, so its latency is unmeasured."
        )
    return [precision for precision in PRECISIONS if precision in wanted], notes


def _described(builder: Builder, candidate: Candidate, target: Target, path: Path) -> ExportedFile:
    is_accurate, miss = builder.policy.is_allowed(candidate), _miss(candidate, builder.budget)
    is_written = is_accurate and not miss
    test = builder.test(candidate, target) if is_written else None
    ruling = builder.policy.ruling(candidate, test)
    return ExportedFile(
        precision=candidate.precision,
        path=path if is_written else None,
        bytes=candidate.bytes,
        comparison=test or candidate.comparison,
        verdict=ruling.verdict,
        failure=None if is_accurate else ruling.reason,
        doubt=ruling.reason if is_written and ruling.verdict == Verdict.CANNOT_TELL else None,
        images_needed=ruling.images_needed,
        latency_ms=candidate.latency_ms,
        int8_share=100 * candidate.int8_share,
        miss=miss if is_accurate else None,
    )


def _miss(candidate: Candidate, budget: Budget) -> str | None:
    if not budget.is_small_enough(candidate.bytes):
        return f"it has {candidate.bytes:,} bytes, over the limit of {budget.max_bytes:,}"
    if not budget.is_fast_enough(candidate.latency_ms or 0):
        found, limit = map(duration, (candidate.latency_ms, budget.max_latency_ms))
        return f"it takes {found}, over the limit of {limit}"
    return None


def _speed_notes(files: list[ExportedFile]) -> list[str]:
    times = {file.precision: file.latency_ms for file in files if file.path and file.latency_ms}
    if times.get("int8", 0) < times.get("fp32", math.inf):
        return []
    return ["The 8-bit file is smaller than fp32, but no faster on this machine."]


def _default_name(model: PathLike | nn.Module, weights: PathLike | None) -> str:
    if isinstance(model, nn.Module):
        return type(model).__name__.lower()
    path = Path(model if weights is None else weights)
    if path.is_dir():
        return path.resolve().name
    return path.stem if path.is_file() else re.split("[:/]", str(model))[-1]
