"""Which candidates keep to the budget, and which of those is best."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from ..evaluate.budget import TOLERANCES, Budget, Ruling, Verdict
from ..evaluate.compare import Comparison
from .candidate import Candidate

_MOST_LOST_BY_CHANCE = 3  # a fair coin falls the same way three times in one try of eight
_TIE = 1.03  # speeds this close are within the noise of a timing


@dataclass(frozen=True)
class Policy:
    """`tries` counts the verdicts that the validation images have been asked for."""

    budget: Budget
    tries: int = 1

    def ruling(self, candidate: Candidate, test: Comparison | None = None) -> Ruling:
        """The verdict, from the validation images or, if they are as many, from the `test` images.

        Test images chose nothing, so they need no allowance for luck. Nor do they choose now: they
        can withhold a pass, but never reject a file.
        """
        if candidate.fault:
            return Ruling(Verdict.OVER, candidate.fault)
        precision = candidate.recipe.exact_precision
        is_exact = candidate.comparison.relative_error <= TOLERANCES["fp32"]
        if candidate.recipe.source_precision == "int8" and is_exact:
            precision = "fp32"  # it gives the quantized source's outputs, so it needs no statistics
        ruling = self.budget.judge(candidate.comparison, precision, self.tries)
        if ruling.verdict == Verdict.OVER and precision == "int8":
            ruling = self._too_few_to_reject(candidate.comparison) or ruling
        if test is None or ruling.verdict == Verdict.OVER:
            return ruling
        tested = self.budget.judge(test, precision)
        if tested.verdict == Verdict.OVER:
            doubt = f"the validation images allow it, but on the test images {tested.reason}"
            return Ruling(Verdict.CANNOT_TELL, f"{doubt}. Only fresh images would tell")
        return tested if test.images >= candidate.comparison.images and not test.seen else ruling

    def _too_few_to_reject(self, found: Comparison) -> Ruling | None:
        """Among 80 labelled images, one near-tie that tips over is more than a point.

        Leaving layers in float until it tips back would make the file slower and no better. So the
        estimate, which weighs how near the tie was, may turn such an *over* into *cannot tell*.
        """
        lost = round(found.drop.points * found.images / 100)
        if found.drop.estimated or lost > _MOST_LOST_BY_CHANCE:
            return None
        ruling = self.budget.judge(replace(found, drop=found.estimate), "int8", self.tries)
        if ruling.verdict == Verdict.OVER:
            return None
        doubt = (
            f"the drop is {found.drop.points:.2f} points, but that is only {lost} of "
            f"{found.images:,} images, and the estimate without labels is "
            f"{found.estimate.points:.2f}. More images would tell"
        )
        return Ruling(Verdict.CANNOT_TELL, doubt, ruling.images_needed)

    def is_allowed(self, candidate: Candidate) -> bool:
        """Whether it may be written, which an unproven file may."""
        return self.ruling(candidate).verdict != Verdict.OVER

    def is_trusted(self, candidate: Candidate) -> bool:
        """Whether a search may build on it. One that pushes on until it gets lucky has to doubt.

        An unproven cut needs its estimate within the budget too, and with a standard error to spare
        if there are no labels. Where there are many, the estimate only must not contradict them.
        A student that learnt from labels goes by those, as its estimate counts each of the source's
        mistakes that it puts right as a loss.
        """
        verdict, estimate = self.ruling(candidate).verdict, candidate.estimate
        if verdict != Verdict.CANNOT_TELL or candidate.kind == "plain" or _by_labels(candidate):
            return verdict != Verdict.OVER
        limit = self.budget.max_drop
        if candidate.comparison.drop.estimated:
            limit -= estimate.standard_error
        elif self.budget.could_prove(candidate.comparison.images, self.tries):
            limit += estimate.standard_error
        return estimate.points <= limit

    def is_promising(self, candidate: Candidate) -> bool:
        """Whether more distillation may well make it trusted."""
        return self.is_trusted(candidate) or candidate.estimate.points <= self.budget.max_drop

    def miss(self, candidate: Candidate) -> str | None:
        """The first limit that `candidate` misses."""
        limits = {
            "accuracy": self.is_allowed(candidate),
            "speed": self.budget.is_fast_enough(candidate.latency_ms or 0, candidate.speedup),
            "size": self.budget.is_small_enough(candidate.bytes),
        }
        return next((name for name, is_met in limits.items() if not is_met), None)

    def ranked(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        """Those within the limits, best first.

        With a speed-up to reach, that is the most accurate. Without, it is the fastest that is
        trusted, and a tie in speed goes to accuracy.
        """
        valid = [candidate for candidate in candidates if not self.miss(candidate)]
        valid = [one for one in valid if not any(_continues(later, one) for later in valid)]
        valid.sort(key=lambda c: (_likely_drop(c), c.comparison.relative_error))
        if self.budget.speedup:
            return valid
        left, order = list(filter(self.is_trusted, valid)), []
        while left:
            fastest = max(candidate.speedup for candidate in left)
            order.append(next(c for c in left if c.speedup * _TIE >= fastest))
            left.remove(order[-1])
        return order + [candidate for candidate in valid if not self.is_trusted(candidate)]


class LatestStudent(Policy):
    """For `fit`, which has no source to keep up with. The validation images choose nothing."""

    def is_allowed(self, candidate: Candidate) -> bool:
        return not candidate.fault

    def ranked(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        return [candidate for candidate in candidates if not self.miss(candidate)][::-1]


def _by_labels(candidate: Candidate) -> bool:
    return candidate.kind == "student" and not candidate.comparison.drop.estimated


def _likely_drop(candidate: Candidate) -> float:
    return (candidate.comparison.drop if _by_labels(candidate) else candidate.estimate).points


def _continues(later: Candidate, earlier: Candidate) -> bool:
    """Whether it is the same network after more steps, which a few images cannot outvote."""
    if later.kind == "student":
        is_same = later.recipe.student == earlier.recipe.student
    else:
        is_same = later.recipe.architecture == earlier.recipe.architecture
    return is_same and later.distilled_steps > earlier.distilled_steps
