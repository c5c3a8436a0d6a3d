"""The family of recipes in which a small pretrained network learns the job anew."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from time import monotonic

import torch
from torch.utils.flop_counter import FlopCounterMode

from ..compress.student_state import StudentState
from ..compress.student_trainer import StudentTrainer
from ..compress.students import LARGE_SIDE, Design, as_network, designs, knows_already, new_student
from ..data.hashes import TrainingImages
from ..data.roles import Roles
from ..evaluate.budget import Budget
from ..networks.network import Network
from ..networks.weights import checkpoint_bytes
from ..runtime.errors import CheckError
from ..support.outputs import temporary_folder
from ..support.progress import say, show_progress
from ..support.units import duration, size
from .build import Builder
from .candidate import Candidate, Recipe
from .plain import build_plain
from .standings import Standings

# Shares of the time: for the teacher to see whole pictures, for a short try, and then of what is
# left, for the teacher to see crops.
_WHOLE_SHARE, _SHORT_SHARE, _CROPS_SHARE = 0.15, 0.02, 0.28
_LEAST_STUDY = 0.3  # of that last share, where the pictures are too many for the teacher anyway
_CALIBRATION = 256  # images; with these, int8 cost students an estimated 0.3 points at most
_LATENCY_MARGIN = 0.95  # for the noise between the timing of a draft and of its file
_SIZE_MARGIN = 0.97  # a taught file can be over 1% larger than its draft
_OVERHEAD_MARGIN = 1.3  # exporting and checking take longer on some tries than on the last


class StudentSearch:
    """Each student is exported as `export` would, and then `judge` has the last word on it."""

    def __init__(
        self,
        trainer: StudentTrainer,
        roles: Roles,
        standings: Standings,
        known: bool,
        trained_on: TrainingImages,
        judge: Callable[[Candidate], Candidate] = lambda candidate: candidate,
    ) -> None:
        self._trainer, self._standings, self._judge = trainer, standings, judge
        self._card, self._known, self._trained_on = trainer.material.card, known, trained_on
        # Rounding is judged by the student's own answers, which needs far fewer images than labels.
        self._roles = replace(roles, validation=roles.validation.unlabelled(), test=None)
        self._target, journal = standings.target, standings.journal
        self._precision = self._target.traits.fast_precision
        self._state = StudentState(journal.folder / "student.state", journal.outputs)
        self.designs = designs(self._card, trainer.material.picture_side)
        self._drafts: dict[Design, tuple[int, float]] = {}  # bytes and milliseconds
        self._overhead = 0.0

    def choose(self, limits: Budget) -> Design | None:
        """The most accurate design whose file is small and fast enough on the target.

        The last draft forecasts the others, so that only the likely ones are written and timed.
        """
        per_weight = 2 if self._precision == "fp16" else 1
        other_bytes = milliseconds_per_operation = 0.0
        for design in self.designs:
            weights, operations = self._cost(design)
            forecast = other_bytes + weights * per_weight, milliseconds_per_operation * operations
            if design != self.designs[-1] and not _fits(limits, *forecast):
                continue
            used, milliseconds = self._draft(design)
            if _fits(limits, used, milliseconds):
                return design
            other_bytes = used - weights * per_weight
            milliseconds_per_operation = milliseconds / operations
        return None

    def enlarged(self, chosen: Design, limits: Budget) -> Design:
        """The best design with a larger input, if the pictures and the limits leave room for it."""
        used, milliseconds = self._drafts[chosen]
        has_room = _fits(limits, used, milliseconds * (LARGE_SIDE / chosen.side) ** 2)
        has_detail = self._trainer.material.picture_side > chosen.side
        return (
            Design(LARGE_SIDE) if chosen == self.designs[0] and has_room and has_detail else chosen
        )

    def choose_or_fail(self, limits: Budget) -> Design:
        if design := self.choose(limits):
            return design
        used, milliseconds = map(min, zip(*self._drafts.values(), strict=True))
        raise CheckError(
            f"no student meets the limits. The smallest has {size(round(used))}, and the fastest "
            f"takes {duration(milliseconds)} here."
        )

    def best_or_fail(self) -> Candidate:
        if ranked := self._standings.ranked():
            return ranked[0]
        last = self._standings.candidates[-1]
        cause = last.fault or f"it misses the limit on {self._standings.policy().miss(last)}"
        raise CheckError(f"the student was not written: {cause}. Pass --resume to go on with it.")

    def short_try(self, design: Design, seconds: float) -> Candidate:
        """A first file, early in a search of `seconds`."""
        if not knows_already(self._card):
            say(f"Teaching {design}")
            self._trainer.study(design, _WHOLE_SHARE * seconds, False)
        return self._try(design, _SHORT_SHARE * seconds)

    def long_try(self, design: Design, deadline: float) -> None:
        """Go on with the last student, if it had this design, until the file is due."""

        def spare() -> float:
            return deadline - monotonic() - _OVERHEAD_MARGIN * self._overhead

        if knows_already(self._card) or spare() <= 0:
            return
        say(f"Showing the teacher more views, and teaching on for {spare():.0f} s")
        share = _CROPS_SHARE * max(self._trainer.coverage, _LEAST_STUDY)
        self._trainer.study(design, share * spare(), True)
        self._try(design, spare())

    def _try(self, design: Design, seconds: float) -> Candidate:
        module, steps = new_student(design, self._card), 0
        if not knows_already(self._card):
            weights, steps = self._trainer.teach(design, seconds, self._state)
            module.load_state_dict(weights)
        start, folder = monotonic(), self._standings.journal.folder
        network = as_network(module, design, self._card, self._trained_on)
        with temporary_folder() as scratch:
            builder = self._builder(network, scratch, _CALIBRATION)
            made = build_plain(builder, self._precision, self._target)
            name, recipe = self._standings.next_name(), replace(made.recipe, student=design)
            candidate = replace(
                made, name=f"{name}.{made.precision}", kind="student", recipe=recipe
            )
            made.file(scratch).replace(candidate.file(folder))
        content = checkpoint_bytes(network.module, network.card, self._trained_on)
        candidate.checkpoint(folder).write_bytes(content)
        [found] = self._standings.add([self._judge(replace(candidate, distilled_steps=steps))])
        say(f"{found.name}: {steps:,} steps, {size(found.bytes)}, {duration(found.latency_ms)}")
        self._overhead = monotonic() - start
        return found

    def _draft(self, design: Design) -> tuple[int, float]:
        """The bytes and the milliseconds of an untaught student's file."""
        network = as_network(new_student(design, self._card), design, self._card, self._trained_on)
        recipe = Recipe(self._precision, self._target.provider)
        with temporary_folder() as scratch, show_progress(False):
            builder = self._builder(network, scratch, 2)
            file = builder.write(recipe, "draft", is_draft=True)
            used = builder.delivered_size(file)
            milliseconds = self._standings.latency(replace(recipe, student=design), file)
        say(f"{str(design)[0].upper()}{str(design)[1:]}: {size(used)}, {duration(milliseconds)}")
        self._drafts[design] = used, milliseconds
        return used, milliseconds

    def _builder(self, network: Network, folder: Path, calibration: int) -> Builder:
        return Builder(
            network,
            self._roles,
            Budget(),
            folder,
            calibration,
            may_stop_early=True,
            known=self._known,
        )

    def _cost(self, design: Design) -> tuple[int, int]:
        """Its weights and its arithmetic."""
        module, rule = new_student(design, self._card), design.rule(self._card.preprocessing)
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            module(torch.zeros(1, rule.channels, rule.height, rule.width))
        return sum(weights.numel() for weights in module.parameters()), counter.get_total_flops()


def _fits(limits: Budget, used: float, milliseconds: float) -> bool:
    is_small = limits.is_small_enough(round(used / _SIZE_MARGIN))
    return is_small and limits.is_fast_enough(milliseconds / _LATENCY_MARGIN)
