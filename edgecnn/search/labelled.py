"""The pictures that `fit` works from: how many it has time for, their roles, and their card."""

from dataclasses import dataclass, replace

import numpy as np

from ..data.copies import identify
from ..data.dataset import Dataset, Splits
from ..data.hashes import TrainingImages, stored_hashes
from ..data.labels import LabelsLike
from ..data.roles import Quota, Roles, assign_roles
from ..data.split import favouring_rare, sample
from ..data.survey import Survey
from ..graph.distance import FEWEST_PICTURES
from ..networks.description import make_card
from ..networks.pretrained import MEAN, STD
from ..runtime.card import Card
from ..runtime.cores import usable_cores
from ..runtime.errors import DataError
from ..training.run import choose_labels

_READING_SHARE = 0.08  # of the time, to look through the pictures for copies
_FEWEST_READ, _MOST_READ = 2000, 100_000  # the most bounds the time and the memory
# A tenth is the custom. 2,000 images put the accuracy within a point or so.
_VALIDATION_SHARE, _MOST_VALIDATION, _MOST_TEST = 0.1, 2000, 10_000
_CARD_SIDE = 192  # each student scales this to its own


@dataclass(frozen=True)
class Labelled:
    """`card` is that of a model which sees the whole picture. `roles` covers `unlabelled` too."""

    card: Card
    roles: Roles
    unlabelled: Dataset | None
    pictures: Survey


def affordable_pictures(pictures: Survey, seconds: float) -> int:
    count = int(_READING_SHARE * seconds * usable_cores() / pictures.seconds)
    return min(max(count, _FEWEST_READ), _MOST_READ)


def labelled_card(
    pool: Dataset, pictures: Survey, labels: LabelsLike | None, bit_depth: int | None
) -> Card:
    """Grey pictures make a grey model, so that it takes colour as it took them."""
    mean, std = ([float(np.mean(x))] if pictures.is_grey else x for x in (MEAN, STD))
    described = {"size": _CARD_SIDE, "mean": mean, "std": std, "bit_depth": bit_depth}
    return make_card(pool.name, described, {"labels": choose_labels(pool, None, labels)})


def labelled_roles(
    data: Splits,
    val: Splits | None,
    unlabelled: Splits | None,
    card: Card,
    pictures: Survey,
    most: int,
    seed: int,
) -> Labelled:
    """At most `most` training pictures are read, and the largest classes give up the rest."""
    pool, notes = data.first("train", "val", "test"), []
    if len(pool) > most:
        notes.append(f"There was time for {most:,} of the {len(pool):,} images of {pool.name}.")
        pool = pool.subset(np.sort(favouring_rare(pool.strata, seed)[:most]))
    given = val.first("val", "train", "test") if val else data.val if data.train else None
    given = given and sample(given, min(_MOST_VALIDATION, most // 2), seed)
    test = (
        data.test
        if data.test and data.test.labels is not None and (data.train or data.val)
        else None
    )
    quota = Quota(
        _VALIDATION_SHARE,
        _MOST_VALIDATION,
        most_test=min(_MOST_TEST, most // 2),
        learns_labels=True,
    )
    splits, own = (
        (Splits(pool, None, test), Splits(given)) if val else (Splits(pool, given, test), None)
    )
    roles = assign_roles(splits, own, card, TrainingImages(), quota, seed)
    training, validation = roles.training, roles.validation
    if validation.labels is None:
        raise DataError(f"{validation.name}: measuring the accuracy needs labelled images")
    if len(np.unique(training.strata)) < 2 or len(training) < FEWEST_PICTURES:
        raise DataError(
            f"{training.name}: fit needs pictures of two classes at least, and {FEWEST_PICTURES} "
            f"to learn from besides those that measure; it has {len(training)}"
        )
    story, extra = f"Learnt from {len(training):,} images of {training.name}", None
    if unlabelled:
        extra = _without_judges(unlabelled.first("train", "val", "test"), roles, card, most // 2)
        story += f", and {len(extra):,} of {extra.name} without labels"
        roles = replace(
            roles, training_hashes=np.union1d(roles.training_hashes, stored_hashes(extra))
        )
    return Labelled(
        card, replace(roles, notes=(f"{story}.", *notes, *roles.notes)), extra or None, pictures
    )


def _without_judges(dataset: Dataset, roles: Roles, card: Card, most: int) -> Dataset:
    """A picture that measures the file must not teach it, even without its label."""
    dataset = replace(sample(dataset.unlabelled(), most), bit_depth=card.preprocessing.bit_depth)
    own, *judges = identify([dataset, *filter(None, (roles.validation, roles.test))])
    is_judge = np.isin(own.pictures, np.concatenate([found.pictures for found in judges]))
    return dataset.subset(np.flatnonzero(~is_judge))
