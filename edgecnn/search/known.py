"""Which pictures shape a file's distance, and which set the threshold for `result.known`."""

from __future__ import annotations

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
# 95% of the model's own pictures are promised. A threshold from 400 strays by a point, so it aims
# higher by one and a half.
_THRESHOLD_PICTURES, _PROMISED, _AIM = 400, 0.95, 0.965
_SPARED_FOR_THRESHOLD = 0.4  # of the training images, while there are too few for both jobs


class KnownPictures:
    """The threshold comes from pictures that did not shape the distance, which would flatter it.

    Those are the validation images, topped up with training images where they are few.
    """

    def __init__(self, roles: Roles) -> None:
        training, validation = roles.training, roles.validation
        self._validation = validation.subset(np.arange(len(validation))[:_THRESHOLD_PICTURES])
        spare = min(_SPARED_FOR_THRESHOLD * len(training), len(training) - FEWEST_PICTURES)
        spare = max(0, min(int(spare), _THRESHOLD_PICTURES - len(self._validation)))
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
        together = np.quantile(validation + spare, _AIM, method="weibull")  # which is unbiased
        # A model may hold its training images closer than any new ones.
        threshold = max(together, np.quantile(validation, _PROMISED))
        return float(f"{np.nan_to_num(threshold):.6g}")
