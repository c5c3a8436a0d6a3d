"""One run of `edgecnn train`: its images, its stages and its score."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from ..data.classes import candidates, class_names
from ..data.dataset import Dataset, Splits
from ..data.hashes import TrainingImages
from ..data.labels import LabelsLike, label_readings
from ..data.pixels import Pixels
from ..data.roles import Quota, Roles, assign_roles
from ..data.split import stratified_order
from ..networks.weights import Weights
from ..runtime.card import Card
from ..runtime.errors import DataError
from ..support.progress import say, show_progress
from .adapted_norm import adapt_norms
from .examples import from_pixels, infer
from .folded_norm import temporary_norms
from .hyperparameters import Hyperparameters, make_hyperparameters
from .processes import Processes
from .start import Start
from .state import Progress
from .supervised import fit
from .transfer import fit_head

# A tenth is the custom. Past 3,000 images, more would hardly change which epoch is best.
_QUOTA = Quota(validation_share=0.1, most_validation=3000, learns_labels=True)
_ADAPTING_BATCHES = 16  # 64 photos, whose thousands of positions fix each channel's statistics


def choose_labels(pool: Dataset, named: Weights | None, given: LabelsLike | None) -> LabelsLike:
    """Those `given`, or else the data's classes: in a checkpoint's order if they are its own."""
    if given and pool.labels is not None:
        readings = [names for names, _ in label_readings(given)]
        is_whole = len(readings) > 1 and len(readings[-1]) == len(pool.classes)
        return readings[-1] if is_whole else given  # what looks like a header is a class
    labels, earlier = class_names(pool), named.described.get("labels", ()) if named else ()
    meanings = sorted(map(sorted, candidates(labels, earlier).values()))
    return earlier if meanings == [[index] for index in range(len(earlier))] else labels


def training_roles(
    data: Splits, val: Splits | None, card: Card, inherited: TrainingImages, seed: int
) -> Roles:
    """The roles, with a note on each. A test split without labels has nothing to report."""
    if data.test and data.test.labels is None:
        data = replace(data, test=None)
    roles = assign_roles(data, val, card, inherited, _QUOTA, seed)
    if roles.validation.labels is None:
        raise DataError(f"{roles.validation.name}: choosing an epoch needs labelled images")
    jobs = {
        "Training on": roles.training,
        "Choosing the epoch on": roles.validation,
        "Testing on": roles.test,
    }
    notes = [f"{job} {len(x):,} images of {x.name}." for job, x in jobs.items() if x]
    return replace(roles, notes=(*notes, *roles.notes))


def learn(
    start: Start,
    roles: Roles,
    settings: Hyperparameters,
    processes: Processes,
    progress: Progress,
    after_epoch: Callable[[Progress], None],
) -> np.ndarray:
    """Run the mode's stages. Returns the answers for the test images, or else the validation's."""
    datasets = [dataset for dataset in (roles.training, roles.validation, roles.test) if dataset]
    rule, total = start.card.preprocessing, sum(map(len, datasets))
    examples = [from_pixels(Pixels(one, rule, total), processes.device) for one in datasets]
    module, (train, val, *test) = start.module, examples
    if settings.mode == "frozen":
        outputs = fit_head(module, train, val, settings, processes, progress, after_epoch)
        if not test:  # those came at no extra cost
            return outputs.argmax(1).numpy()
    else:
        if settings.mode == "fine-tune" and not start.keeps_head and not progress.history:
            # A random head's large gradients would wreck the body, so the head is fitted first.
            say("Fitting the new head before fine-tuning")
            first = make_hyperparameters("frozen", {}, {"seed": settings.seed}, len(train))
            with show_progress(False):
                fit_head(module, train, val, first, processes, Progress())
        if settings.mode == "fine-tune" and not progress.history:
            rows = stratified_order(roles.training.strata)[: _ADAPTING_BATCHES * train.batch]
            adapt_norms(module, next(train.inputs([rows])))
        with temporary_norms(module) if settings.folded_norm else nullcontext():
            fit(module, train, val, settings, processes, progress, after_epoch)
    return infer(module, examples[-1], processes, "Testing").argmax(1).numpy()
