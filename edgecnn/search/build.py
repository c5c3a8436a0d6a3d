"""From a source, a recipe and a target to a checked file. Every command's files come from here."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import onnx
import onnx_ir as ir

from ..data.pixels import Pixels
from ..data.roles import Roles
from ..data.split import sample
from ..evaluate.budget import NOT_FINITE, Budget, Verdict, numerical_fault
from ..evaluate.compare import Comparison, RunningComparison
from ..evaluate.reference import Reference
from ..graph.int8_file import int8_file, providers_in_file
from ..graph.standardize import standardize
from ..graph.summary import int8_share, load_graph
from ..graph.write import add_card, write_graph
from ..measure.target import Target
from ..networks.foreign import ForeignModel
from ..networks.network import Network
from ..networks.source import Source, fp32_graph
from ..networks.weights import checkpoint_bytes
from ..quantize import fp16
from ..quantize.calibrate import Calibration, calibrate
from ..quantize.int8 import Quantizer
from ..runtime.card import Card
from ..runtime.errors import some
from .candidate import Candidate, Recipe
from .destination import delivered_size
from .known import KnownPictures
from .policy import Policy

if TYPE_CHECKING:
    from ..compress.compressor import Compressor
    from ..training.distill import Student

# Without labels, a float file is checked on 64 photos, which show any numerical fault. Others get
# a first look at 256, the fewest that can prove a small drop. Smaller pictures come in more.
_BATCHES_FOR_FLOAT, _BATCHES_FOR_FIRST_LOOK = 16, 64


@dataclass
class Traced:
    """A network as an fp32 graph. It is traced and calibrated once, however many files follow."""

    source: Source
    model: ir.Model
    card: Card
    images: Pixels

    @cached_property
    def calibration(self) -> Calibration:
        return calibrate(self.model, self.card, self.images)

    @cached_property
    def quantizer(self) -> Quantizer:
        return Quantizer(self.model, self.calibration)


class Builder:
    """Writes each candidate into `folder`. Recipes with a plan need `compressor` to be set."""

    compressor: Compressor

    def __init__(
        self,
        source: Source,
        roles: Roles,
        budget: Budget,
        folder: Path,
        calibration_images: int,
        input_kind: str = "uint8-nhwc",
        may_stop_early: bool = False,
        known: bool = False,
    ) -> None:
        """With `may_stop_early`, a clear verdict need not see all the validation images.

        With `known`, each file gets the output that tells pictures of none of its classes.
        """
        self.known = KnownPictures(roles) if known else None
        self.source, self.roles, self.budget, self.folder = source, roles, budget, folder
        self._input_kind, self._may_stop_early = input_kind, may_stop_early
        rule = source.card.preprocessing
        self._calibration = Pixels(sample(roles.training, calibration_images), rule)
        self._traced: Traced | None = None
        self._traced_for = Recipe("fp32")
        self._student: Student | None = None
        self._steps, self._is_rough = 0, False
        self._running: dict[str, RunningComparison] = {}
        self._validation = Reference(source, roles.validation, source.card.output)
        self.tries = 0
        self.notes = list(source.notes)

    @property
    def policy(self) -> Policy:
        return Policy(self.budget, self.tries)

    def build(self, recipe: Recipe, target: Target, name: str) -> Candidate:
        """Write the file and check it. A cut network also gets its checkpoint."""
        self.write(recipe, name)
        candidate = self.check(recipe, target, name)
        if isinstance(network := self.trace(recipe).source, Network) and recipe.plan:
            trained_on = network.trained_on.extended(self.roles.training_hashes)
            content = checkpoint_bytes(network.module, network.card, trained_on)
            candidate.checkpoint(self.folder).write_bytes(content)
            candidate = replace(candidate, distilled_steps=self._steps)
        return candidate

    def check(self, recipe: Recipe, target: Target, name: str) -> Candidate:
        """Compare the file of this name with the source, on `target` as an app would load it."""
        path = self.folder / f"{name}.onnx"
        predictor, first_look = target.open_for_accuracy(path), self._first_look(recipe)
        running = self._validation.compare(predictor, f"Checking {name}", first_look)
        self._validation.check_labels(running)
        self._running[name], found = running, running.result()
        if recipe.needs_statistics:
            self.tries += 1 if first_look is None else 2  # a second look is a second chance
        fault = None
        if predictor.card.probe is None:
            fault = NOT_FINITE
        elif not predictor.self_check().passed:
            fault = "it fails its own self-check"
        del predictor
        size = self.delivered_size(path)
        candidate = Candidate(
            name, recipe.kind, recipe.precision, recipe, size, found, found.estimate, fault
        )
        if recipe.precision == "int8":
            candidate = replace(candidate, int8_share=int8_share(load_graph(path)))
        return self.settle(candidate, target)

    def settle(self, candidate: Candidate, target: Target) -> Candidate:
        """Go on to the rest of the validation images, unless the first look left no doubt."""
        found = candidate.comparison
        is_clear = (
            self.policy.ruling(candidate).verdict == Verdict.WITHIN
            or found.drop.low > self.budget.max_drop
            or candidate.fault
            or numerical_fault(found, candidate.recipe.exact_precision)
        )
        if is_clear or found.images == len(self.roles.validation):
            return candidate
        running = self._running[candidate.name]
        predictor = target.open_for_accuracy(candidate.file(self.folder))
        self._validation.extend(running, predictor, "Checking on more images")
        found = running.result()
        return replace(candidate, comparison=found, estimate=found.estimate)

    def test(self, candidate: Candidate, target: Target) -> Comparison | None:
        """The comparison on the test images, if there are any. Call it once the choice is made."""
        if self._test is None:
            return None
        running = self._test.compare(
            target.open_for_accuracy(candidate.file(self.folder)), "Testing"
        )
        if cause := running.mismatch(self.source.card.labels):
            self._note(f"On the test split, {cause}")
        return running.result()

    def write(self, recipe: Recipe, name: str, is_draft: bool = False) -> Path:
        """The file alone, unchecked. A draft has the size and the speed, but not the accuracy."""
        path, traced = self.folder / f"{name}.onnx", self.trace(recipe, is_draft)
        write_graph(self._convert(traced, recipe, is_draft), path)
        card = replace(traced.card, precision=recipe.precision)
        if self.known:
            card = replace(
                card, known_threshold=0 if is_draft else self.known.threshold(path, card)
            )
        add_card(path, card, recipe.source_precision)
        return path

    def delivered_size(self, path: Path) -> int:
        return delivered_size(path, self.budget)

    def trace(self, recipe: Recipe, is_draft: bool = False) -> Traced:
        """The recipe's network. The last one is kept, and a student of the same plan learns on."""
        if self._is_rough and not is_draft:
            self._traced, self._student, self._is_rough = None, None, False
        last, same_plan = self._traced_for, recipe.plan == self._traced_for.plan
        if self._traced and same_plan and recipe.distill_seconds == last.distill_seconds:
            return self._traced
        self._traced, self._traced_for, network = None, recipe, self.source
        if recipe.plan:
            seconds = recipe.distill_seconds - last.distill_seconds
            if not (self._student and same_plan and seconds > 0):
                self._student, self._steps = self.compressor.cut(recipe.plan, is_draft), 0
                seconds, self._is_rough = recipe.distill_seconds, is_draft
            if seconds > 0:
                self._steps += self.compressor.distill(self._student, seconds)
            network = self.compressor.as_network(self._student)
        model, card = fp32_graph(network, self._input_kind)
        if self.known:
            self.known.add_distance(model, card)
        self._traced = Traced(network, model, card, self._calibration.under(card.preprocessing))
        return self._traced

    def _convert(self, traced: Traced, recipe: Recipe, is_draft: bool) -> onnx.ModelProto:
        if recipe.precision == recipe.source_precision == "int8":
            assert isinstance(self.source, ForeignModel)
            model = standardize(self.source.graph(keep_integers=True), traced.card)
            if self.known:
                self.known.add_distance(model, traced.card)
            return ir.to_proto(model)
        if recipe.precision == "int8":
            providers, skipped = providers_in_file(recipe.provider), recipe.skipped_rewrites
            models = traced.quantizer.quantize(recipe.float_layers, providers, skipped, is_draft)
            return int8_file(models, skipped)
        if recipe.precision == "fp32":
            return ir.to_proto(traced.model)
        peaks = fp16.peaks(traced.model, traced.calibration.tensors)
        risky = fp16.at_risk(peaks)
        if not recipe.plan:
            largest = max(peaks.values())
            self._note(f"fp16 holds values up to 65,504, and the largest seen was {largest:,.0f}.")
            if risky:
                self._note(f"These stay in fp32 so as not to overflow: {some(risky)}.")
        return fp16.halve(traced.model, risky)

    def _first_look(self, recipe: Recipe) -> int | None:
        """How many validation images to begin with, or None for all. Labels always get all."""
        images = self._validation.pixels
        if images.labels is not None or (recipe.needs_statistics and not self._may_stop_early):
            return None
        batches = _BATCHES_FOR_FIRST_LOOK if recipe.needs_statistics else _BATCHES_FOR_FLOAT
        count = batches * images.rule.batch
        return count if count < len(images) else None

    @cached_property
    def _test(self) -> Reference | None:
        test = self.roles.test
        return Reference(self.source, test, self.source.card.output) if test else None

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)
