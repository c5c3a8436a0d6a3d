"""Teaching students, in one process or in several, from pictures that each have an answer.

The teacher is DINOv2 with a dense layer that is fitted to those answers. They are labels, or else
the probabilities that some other model gives.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from time import monotonic

import numpy as np
import torch

from ..data.dataset import Dataset
from ..data.pixels import Pixels, in_batches
from ..data.split import favouring_rare
from ..networks.weights import State
from ..runtime.card import Card
from ..runtime.errors import CheckError
from ..training.adapted_norm import adapt_norms
from ..training.depthwise import fixed_depthwise
from ..training.examples import normalized
from ..training.imitate import Batch, Imitation
from ..training.loop import Step, clock, take_steps
from ..training.probe import fit_softmax, out_of_fold
from ..training.processes import Processes, together
from ..training.variations import TILES, mosaics_in, varied
from ..training.views import UNLABELLED, ViewBank, random_crops, resized
from .student_state import StudentState
from .students import Design, new_student

# The teacher loses three points on photos at 126 px. Small pictures hold no more than 112 shows.
_TEACHER_SIDE, _TEACHER_SIDE_FOR_SMALL = 168, 112
_ROOM_TO_CROP = 4 / 3  # pictures are kept this much larger than the views that are cut from them
_LEAST_CROP, _LEAST_LABELLED_CROP = 0.25, 0.7  # of the area; a label may not hold for a small part
_MOST_CROPS, _MOST_USES = 15, 40  # of each picture, and of each view; more would teach nothing new
_PART_ON_CPU, _PART_ON_GPU = 8, 64  # views that the teacher sees at once
_FEWEST_PER_CLASS = 4  # pictures that the teacher sees, however short the time
_BATCH, _RATE = 32, 8e-4
# Images in a batch that come with a label, and are neither mirrored nor recoloured. They stand in
# for the teacher as far as it is wrong, as on classes that a mirror swaps, or had no time to look.
_FEWEST_LABELLED, _MOST_LABELLED = 1, 24
_FIXED_STAGES = 2  # training these too is slower, and gained nothing
_NEIGHBOURS = 16  # views of one class, among which those of a mosaic are drawn
_ADAPTING_VIEWS = 128
_FEW_PICTURES = 1000  # with more, the pretrained weights count for less
_SAVING_SECONDS = 30


@dataclass(frozen=True)
class Material:
    """What there is to learn from.

    Attributes:
        card: That of the model to match, with its labels and its view of a picture.
        answers: ``[pictures, classes]`` probabilities.
        unlabelled: More pictures, for which the teacher answers.
        picture_side: That of a typical picture, before any resizing.
    """

    card: Card
    pictures: Dataset
    answers: np.ndarray
    unlabelled: Dataset | None
    picture_side: float

    @classmethod
    def of_labels(
        cls, card: Card, pictures: Dataset, unlabelled: Dataset | None, picture_side: float
    ) -> Material:
        answers = np.zeros((len(pictures), len(card.labels)), np.float32)
        answers[np.arange(len(pictures)), pictures.strata] = 1
        return cls(card, pictures, answers, unlabelled, picture_side)


class StudentTrainer:
    """Call `study` before the others. Each process keeps views of its own share of the pictures."""

    def __init__(self, material: Material, processes: Processes, seed: int) -> None:
        self.material, self.processes, self._seed = material, processes, seed
        self._answers = torch.from_numpy(material.answers)
        self._random = np.random.default_rng([seed, processes.rank])
        classes = self._classes = material.answers.argmax(1)
        self._order = favouring_rare(classes, seed)[processes.rank :: processes.size]
        # A class with a hundred times the pictures is shown ten times as often.
        self._weights = np.bincount(classes)[classes] ** -0.5
        self._weights /= self._weights.mean()
        self._bank: ViewBank | None = None
        self._whole: list[int] = []  # the views that show a whole picture
        # The pictures that the teacher saw first, and its probabilities without their own answers.
        self.second_opinions: tuple[np.ndarray, np.ndarray] | None = None

    @property
    def coverage(self) -> float:
        """The share of the pictures that the teacher has seen."""
        return len(self._whole) / len(self._order)

    @together
    def study(self, design: Design, seconds: float, with_crops: bool) -> None:
        """Have the teacher see whole pictures, and then perhaps crops, for up to `seconds`.

        The first call's design has to be the largest that will be taught.
        """
        bank = self._bank = self._open(design) if self._bank is None else self._bank
        fewest = _FEWEST_PER_CLASS * self._answers.shape[1] / self.processes.size
        ticks = clock(seconds, "Asking the teacher")
        for pixels, rows, is_whole in self._wanted(with_crops):
            if len(bank) + len(rows) > bank.capacity:
                break
            if next(ticks, None) is None and len(self._whole) >= fewest:
                break
            if is_whole:
                self._whole += range(len(bank), len(bank) + len(rows))
            crops = random_crops(pixels.take(rows), 1 if is_whole else _LEAST_CROP, self._random)
            bank.add(crops, rows.tolist() if pixels is self._pixels else [UNLABELLED] * len(rows))
        ticks.close()
        if self.second_opinions is None:
            pictures, *problem = self._head_problem(np.array(self._whole))
            self.second_opinions = pictures.numpy(), out_of_fold(*problem).cpu().numpy()

    @together
    def teach(self, design: Design, seconds: float, state: StudentState) -> tuple[State, int]:
        """Go on from `state`, and keep it up to date. Returns the weights, and their steps."""
        assert self._bank
        end, bank, card = monotonic() + seconds, self._bank, self.material.card
        rule, device = design.rule(card.preprocessing), self.processes.device
        weights, earlier = self.processes.from_leader(lambda: state.load(design))
        torch.manual_seed(self._seed)
        student, original = (
            new_student(one, card).to(device, memory_format=torch.channels_last)
            for one in (design, Design(design.side))
        )
        student.blocks[_FIXED_STAGES:].requires_grad_(True)
        labelled = np.flatnonzero(np.array(bank.pictures) != UNLABELLED)
        teacher_head = fit_softmax(*self._head_problem(labelled)[1:])
        caution = min(1, math.sqrt(_FEW_PICTURES / len(self._answers)))
        taken = 0
        with fixed_depthwise(student):
            rows = self._random.permutation(len(bank))[:_ADAPTING_VIEWS]
            adapt_norms(student, normalized(bank.take(rows, rule).pixels, rule))
            imitation = Imitation(student, original, rule, teacher_head, caution)
            if weights:
                student.load_state_dict(weights)
            imitation.fit_heads(bank, self._random)
            shared, optimizers = self.processes.wrap(imitation), imitation.start_learning()
            mixed = torch.autocast(device.type, torch.bfloat16, bank.dtype == torch.bfloat16)
            saved = monotonic()
            for loss in take_steps(self._steps(design, end - saved), mixed(shared), optimizers):
                if not loss.isfinite():
                    raise CheckError("the student's loss turned NaN or infinite")
                taken += 1
                if self.processes.rank == 0 and monotonic() > saved + _SAVING_SECONDS:
                    state.save(design, student.state_dict(), earlier + taken)
                    saved = monotonic()
        if self.processes.rank == 0:
            state.save(design, student.state_dict(), earlier + taken)
        return student.state_dict(), earlier + taken

    def _open(self, design: Design) -> ViewBank:
        card, unlabelled = self.material.card, self.material.unlabelled
        is_small = self.material.picture_side < _TEACHER_SIDE_FOR_SMALL
        side = _TEACHER_SIDE_FOR_SMALL if is_small else _TEACHER_SIDE
        kept_side = design.side if is_small else max(design.side, side)
        kept = Design(round(_ROOM_TO_CROP * kept_side)).rule(card.preprocessing)
        self._pixels = Pixels(self.material.pictures, kept)
        self._unlabelled = Pixels(unlabelled, kept) if unlabelled else None
        original = new_student(Design(design.side), card).to(memory_format=torch.channels_last)
        return ViewBank(original, design.rule(card.preprocessing), side, self.processes.device)

    def _wanted(self, with_crops: bool) -> Iterator[tuple[Pixels, np.ndarray, bool]]:
        """Parts for the teacher to see, and whether as whole pictures. Half may be unlabelled."""
        size = _PART_ON_CPU if self.processes.device.type == "cpu" else _PART_ON_GPU
        parts = [(rows, True) for rows in in_batches(self._order[len(self._whole) :], size)]
        if not with_crops:
            yield from ((self._pixels, *part) for part in parts)
            return
        crops = self._drawn(min(_MOST_CROPS * len(self._order), self._bank.capacity))  # type: ignore[union-attr]
        parts += [(rows, False) for rows in in_batches(crops, size)]
        others = self._unlabelled
        share = len(others) / len(self._answers) if others else 0
        for part in parts:
            yield self._pixels, *part
            if others and self._random.random() < share:
                yield others, self._random.integers(len(others), size=size), False

    def _drawn(self, pictures: int) -> np.ndarray:
        return self._random.choice(
            len(self._weights), pictures, p=self._weights / len(self._weights)
        )

    def _head_problem(self, rows: np.ndarray) -> tuple[torch.Tensor, ...]:
        """The pictures, evidence, answers and weights of these views, from all the processes."""
        assert self._bank
        pictures = self.processes.gather([torch.tensor(self._bank.pictures)[rows]])
        evidence = self.processes.gather([self._bank.views.evidence()[rows]]).float()
        # Each class counts as much as it is shown, whichever pictures happened to be drawn.
        shares = np.bincount(self._classes, self._weights) / len(self._classes)
        own = self._classes[pictures]
        weights = len(pictures.unique()) * shares[own] / np.bincount(own)[own]
        problem = evidence, self._answers[pictures], torch.from_numpy(weights).float()
        return pictures, *(part.to(self.processes.device) for part in problem)

    def _steps(self, design: Design, seconds: float) -> Iterator[Step[Batch]]:
        """Until the time is up, or the views are used up."""
        bank, device = self._bank, self.processes.device
        assert bank
        rule = design.rule(self.material.card.preprocessing)
        labelled = self._labelled_in_a_batch()
        most = _MOST_USES * max(len(bank), len(self._order)) / _BATCH
        mosaics = mosaics_in(_BATCH - labelled)
        by_class = self._views_by_class()
        ticks = clock(seconds, "Teaching the student")
        for number in count(1):
            done = self.processes.from_leader(lambda: max(next(ticks, 1), number / most))  # noqa: B023
            if done >= 1:
                return ticks.close()
            starts = self._random.integers(len(bank), size=(mosaics, 1))
            near = starts + self._random.integers(_NEIGHBOURS, size=(mosaics, TILES))
            singles = self._random.integers(len(bank), size=_BATCH - labelled - mosaics)
            views = bank.take(np.append(by_class.take(near, mode="wrap"), singles), rule)
            pictures = self._drawn(labelled)
            crops = random_crops(self._pixels.take(pictures), _LEAST_LABELLED_CROP, self._random)
            batch = Batch(
                views,
                varied(views.pixels, views.tokens, mosaics, self._random),
                resized(crops, rule).to(device),
                self._answers[pictures].to(device),
            )
            yield Step(batch, done, _RATE)

    def _labelled_in_a_batch(self) -> int:
        assert self.second_opinions
        pictures, opinions = self.second_opinions
        right = np.mean(opinions.argmax(1) == self._classes[pictures])
        count = round(_BATCH * (1 - float(right) * self.coverage))
        return min(max(count, _FEWEST_LABELLED), _MOST_LABELLED)

    def _views_by_class(self) -> np.ndarray:
        """An order in which neighbours share a class, or else have no label."""
        assert self._bank
        rows = self._random.permutation(len(self._bank))
        pictures = np.array(self._bank.pictures)[rows]
        classes = np.where(pictures == UNLABELLED, -1, self._classes[pictures])
        return rows[np.argsort(classes, kind="stable")]
