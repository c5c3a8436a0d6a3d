"""`edgecnn.export`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from torch import nn

from ..convert.destination import Destination
from ..convert.precisions import Converter
from ..convert.source import Source, open_source
from ..data.patterns import patterns
from ..data.pixels import Pixels
from ..data.roles import assign_roles, bundled_data, load_judges
from ..data.split import sample
from ..measure.compare import Comparison, check_budget, compare, outputs_of
from ..measure.latency import measure_latency
from ..measure.machine import Machine, this_machine
from ..measure.workload import predictor_workload
from ..networks.description import Description
from ..runtime.card import INPUTS, PRECISIONS
from ..runtime.cuda_setup import require_cuda
from ..runtime.errors import CheckError, InputError, ProviderError, check_choice, check_count
from ..runtime.predictor import Predictor
from ..runtime.session import PROVIDERS
from ..support.files import PathLike, staging
from ..support.progress import say


@dataclass(frozen=True)
class ExportedFile:
    """One precision. `path` is None if it failed, and `latency_ms` if it was not measured."""

    precision: str
    path: Path | None
    bytes: int
    comparison: Comparison | None
    failure: str | None
    latency_ms: float | None = None


@dataclass(frozen=True)
class ExportReport:
    """`fastest` is the fastest passing file at batch 1 on `machine`."""

    files: tuple[ExportedFile, ...]
    fastest: Path | None
    passed: bool
    provider: str
    machine: Machine
    notes: tuple[str, ...]


@dataclass(frozen=True)
class _Images:
    fit: Pixels
    judge: Pixels
    test: Pixels | None
    notes: list[str]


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
    max_drop: float = 1.0,
    calibration_images: int | None = None,
    force: bool = False,
    **description: Unpack[Description],
) -> ExportReport:
    """Write ``out/name.PRECISION.onnx`` for each precision, each checked against `model`.

    Args:
        model: A module, zoo name, checkpoint, ``file.py:factory``, ``timm:NAME``,
            ``torchvision:NAME`` or float ``.onnx`` classifier.
        weights: A weights file for `model`.
        data: Images to calibrate on. Without `val` or a validation split, some are kept to check.
        val: Images to check on.
        precision: By default fp32, with int8 if there are images, or with fp16 for CUDA.
        provider: Where the files are meant to run.
        name: By default the stem of the weights file, or the model's name.
        out: The folder.
        input: ``"float-nchw"`` leaves normalization out of the graph.
        max_drop: The top-1 accuracy that a file may lose, in points.
        calibration_images: The most to calibrate on. By default 128 photos, more if smaller.
        force: Replace files made from other weights.
        description: Labels and preprocessing, where the weights do not bring them.

    Raises:
        CheckError: A file failed its check and was not written. Those that passed were, and the
            error's `report` describes all of them.
    """
    asked = [precision] if isinstance(precision, str) else list(precision)
    for one in asked:
        check_choice("precision", one, PRECISIONS)
    check_choice("provider", provider, tuple(PROVIDERS))
    check_choice("input", input, INPUTS)
    check_budget(max_drop)
    source = open_source(model, weights, description)
    data = bundled_data(source.card) if data is None else data
    if "int8" in asked and data is None:
        raise InputError(
            "int8 needs real images to calibrate on: pass --data. They need no labels."
        )
    second = ["fp16"] if provider == "cuda" else ["int8"] if data else []
    precisions = [one for one in PRECISIONS if one in (asked or ["fp32", *second])]
    name = _default_name(model, weights) if name is None else name
    destination = Destination(Path(out), name, replace(source.card, input=input), force)
    if isinstance(model, str | Path) and Path(model).resolve() in map(
        Path.resolve, destination.paths.values()
    ):
        raise InputError(f"{model} would be replaced by its own export; pass another --name")
    images = _gather(source, data, val, calibration_images)
    places, notes = _places(precisions, provider)
    if not asked and not second:
        notes.append("For int8, pass --data with a folder of typical images. They need no labels.")
    with staging(Path(out)) as scratch:
        say("Converting to ONNX")
        converter = Converter(source, input, images.fit, images.judge, max_drop)
        files = [_make(converter, one, scratch, places[one] or "cpu") for one in precisions]
        files = _measure(files, source, images.test, places)
        removed = destination.publish({file.precision: file.path for file in files if file.path})
    files = [replace(f, path=f.path and destination.paths[f.precision]) for f in files]
    notes += [f"Removed {path}, which no longer matched." for path in removed]
    timed = {
        f.path: f.latency_ms for f in files if f.latency_ms and places[f.precision] == provider
    }
    report = ExportReport(
        files=tuple(files),
        fastest=min(timed, key=timed.__getitem__, default=None),
        passed=not any(file.failure for file in files),
        provider=provider,
        machine=this_machine("cuda" if "cuda" in places.values() else "cpu"),
        notes=(*images.notes, *converter.notes, *notes),
    )
    if failures := [f"{f.precision} was not written: {f.failure}" for f in files if f.failure]:
        raise CheckError("; ".join(failures), report)
    return report


def _default_name(model: PathLike | nn.Module, weights: PathLike | None) -> str:
    if isinstance(model, nn.Module):
        return type(model).__name__.lower()
    path = Path(model if weights is None else weights)
    return path.stem if path.is_file() else re.split("[:/]", str(model))[-1]


def _gather(
    source: Source, data: PathLike | None, val: PathLike | None, most: int | None
) -> _Images:
    card, rule = source.card, source.card.preprocessing
    if most is not None:
        check_count("calibration_images", most, 100_000)
    most_judged = min(64 * rule.batch, 10_000)
    if data is None:
        judge = patterns() if val is None else load_judges(val, card, "val", "test", "train")
        pixels = Pixels(sample(judge, most_judged), rule)
        return _Images(pixels, pixels, None, [f"Checked on {len(pixels):,} of: {judge.name}."])
    most = most or min(32 * rule.batch, 1000)
    roles = assign_roles(data, val, card, source.trained_on, most, most_judged)
    fit, judge, test = roles.fit, roles.judge, roles.test
    if data == bundled_data(card) and val is None:
        story = (
            f"Calibrated on {len(fit):,} bundled MNIST digits, and checked on {len(judge):,} "
            "others from the validation split that chose the weights' epoch."
        )
    else:
        story = (
            f"Calibration has {len(fit):,} images of {fit.name}; the check has {len(judge):,} "
            f"others of {judge.name}."
        )
    if test:
        story += f" The table reports on {len(test):,} of {test.name}, which chose nothing."
    tested = Pixels(test, rule) if test else None
    return _Images(Pixels(fit, rule), Pixels(judge, rule), tested, [story, *roles.notes])


def _places(precisions: list[str], provider: str) -> tuple[dict[str, str | None], list[str]]:
    """The provider on which each precision is timed, or None where that would mean nothing."""
    gpu, notes = None, []
    if provider == "cuda":
        try:
            require_cuda()
            gpu = "cuda"
        except ProviderError as error:
            notes.append(f"Checked on the CPU; CUDA latency is unmeasured. {error}")
    elif "fp16" in precisions:
        notes.append("fp16 is for GPUs, and its CUDA latency is unmeasured.")
    places = {"fp32": "cpu" if provider == "cpu" else gpu, "fp16": gpu, "int8": "cpu"}
    return {one: places[one] for one in precisions}, notes


def _make(converter: Converter, precision: str, scratch: Path, provider: str) -> ExportedFile:
    say(f"Writing and checking {precision}")
    path = scratch / f"{precision}.onnx"
    made = converter.make(precision, path, provider)
    size = path.stat().st_size
    return ExportedFile(
        precision, None if made.failure else path, size, made.comparison, made.failure
    )


def _measure(
    files: list[ExportedFile], source: Source, test: Pixels | None, places: dict[str, str | None]
) -> list[ExportedFile]:
    """Add the passing files' latency and, if there is a test split, their figures on it."""
    expected = outputs_of(source, test, "Testing the source") if test else None
    measured, calls = {file.precision: file for file in files}, {}
    for file in files:
        if file.path and (test or places[file.precision]):
            predictor = Predictor(file.path, places[file.precision] or "cpu")
            if test and expected is not None:
                outputs = outputs_of(predictor, test, f"Testing {file.precision}")
                found = compare(expected, outputs, predictor.card.output, test.labels)
                measured[file.precision] = replace(file, comparison=found)
            if places[file.precision]:
                calls[file.precision] = predictor_workload(predictor).call
    for precision, latency in measure_latency(calls, 0.2).items():
        measured[precision] = replace(measured[precision], latency_ms=latency.p50)
    return list(measured.values())
