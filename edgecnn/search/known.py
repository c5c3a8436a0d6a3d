"""Which pictures shape a file's distance, and which set the threshold for `result.known`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir

from ..data.pixels import Pixels
from ..data.roles import Roles
from ..data.split import hold_out
from ..graph.distance import FEWEST_PICTURES, add_distance, add_features, fit_distribution
from ..graph.taps import feed, run_session, tap
from ..runtime.card import DISTANCE, Card
from ..runtime.cores import usable_cores
from ..runtime.errors import CheckError
from ..runtime.session import cpu_session

_FITTING_PICTURES = 400  # 256 already tell foreign photos nearly as well
# 95% of the model's own pictures are promised. A threshold strays by a point, so it aims higher.
_AIM, _AIM_IN_DEVIATIONS = 0.96, 1.7
_ENOUGH_VALIDATION, _MOST_VALIDATION = 250, 1000  # to read that share off them directly
# With fewer, this share of the training images helps. They count as so many validation images,
# however many they are, since a model does not treat them quite as it treats new ones.
_SPARE_SHARE, _MOST_SPARE, _WORTH_OF_SPARE = 0.4, 300, 40
_TINY = 1e-6  # for the logarithm of a distance of 0


class KnownPictures:
    """The threshold comes from pictures that did not shape the distance, which would flatter it."""

    def __init__(self, roles: Roles) -> None:
        training, validation, spare = roles.training, roles.validation, 0
        self._validation = validation.subset(np.arange(len(validation))[:_MOST_VALIDATION])
        if len(validation) < _ENOUGH_VALIDATION:
            spare = min(int(_SPARE_SHARE * len(training)), _MOST_SPARE)
            spare = max(0, min(spare, len(training) - FEWEST_PICTURES))
        order = hold_out(training.strata, _FITTING_PICTURES + spare)
        self._fitting, self._spare = map(training.subset, np.split(order, [len(order) - spare]))

    def add_distance(self, model: ir.Model, card: Card) -> None:
        """Fit the distance to the graph's own features, and give the graph that output."""
        features = add_features(model.graph)
        batches = Pixels(self._fitting, card.preprocessing).batches("Learning what is known")
        rows = np.concatenate([found for [found] in tap(model, [features], card, batches)])
        if not np.isfinite(rows).all():
            raise CheckError(f"{card.source.name}: its features hold NaN or infinity")
        add_distance(model.graph, features, fit_distribution(rows))

    def threshold(self, file: Path, card: Card) -> float:
        """From the file itself, since rounding moves the distances a little."""
        session = cpu_session(file, usable_cores())
        validation, spare = (
            [
                distance
                for batch in Pixels(dataset, card.preprocessing).batches("Setting the threshold")
                for distance in run_session(session, [DISTANCE], feed(batch, card))[0]
            ]
            for dataset in (self._validation, self._spare)
        )
        return float(f"{np.nan_to_num(choose_threshold(validation, spare)):.6g}")


def choose_threshold(validation: Sequence[float], spare: Sequence[float]) -> float:
    """From the distances of new pictures, and of some that the model was trained on.

    A few pictures say too little about their own tail, so a log-normal curve stands in for it.
    """
    if len(validation) >= _ENOUGH_VALIDATION:
        return float(np.quantile(validation, _AIM))
    new, trained = (np.log(np.maximum(x, _TINY)) for x in (validation, spare or validation))
    # A model may hold its training images closer than any new ones, which must not be refused.
    centres = np.array([new.mean(), max(new.mean(), trained.mean())])
    estimates = centres + _AIM_IN_DEVIATIONS * np.array([new.std(), trained.std()])
    return float(np.exp(np.average(estimates, weights=[len(new), _WORTH_OF_SPARE])))
