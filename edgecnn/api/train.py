"""`edgecnn.train`."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Unpack

import numpy as np
import torch

from ..data.classes import class_names, match_classes
from ..data.dataset import Dataset, fold
from ..data.load import load_data
from ..data.pixels import Pixels
from ..data.split import hold_out
from ..networks.description import Description
from ..networks.load import resolve, stamped
from ..networks.weights import Weights, save_checkpoint
from ..runtime.errors import DataError
from ..support.files import PathLike, check_writable, write_atomically
from ..support.progress import say, show_progress
from ..training.examples import Examples, from_pixels, infer
from ..training.folded_norm import temporary_norms
from ..training.loop import fit
from ..training.recipe import Recipe, make_recipe
from ..training.start import Start, choose_weights, prepare, start
from ..training.state import Epoch, Progress, StateFile
from ..training.team import Team, join_team
from ..training.transfer import fit_head

_VAL_SHARE, _MOST_VAL = 0.1, 3000


@dataclass(frozen=True)
class ClassResult:
    """Percentages; None where there is nothing to divide by."""

    label: str
    images: int
    recall: float | None
    precision: float | None


@dataclass(frozen=True)
class Training:
    """`classes` is measured on the test split, or without one on the validation split."""

    checkpoint: Path
    picture: Path
    recipe: Recipe
    history: tuple[Epoch, ...]
    best_epoch: int
    val_accuracy: float
    test_accuracy: float | None
    classes: tuple[ClassResult, ...]
    notes: tuple[str, ...]


def train(
    model: PathLike,
    *,
    data: PathLike,
    out: PathLike,
    val: PathLike | None = None,
    weights: PathLike | None = None,
    mode: str | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    lr: float | None = None,
    optimizer: str | None = None,
    weight_decay: float | None = None,
    dropout: float | None = None,
    shift: float | None = None,
    rotation: float | None = None,
    zoom: float | None = None,
    flip: bool | None = None,
    patience: int | None = None,
    seed: int = 0,
    device: str = "auto",
    resume: bool = False,
    **description: Unpack[Description],
) -> Training:
    """Train `model` on `data`, and save its best epoch. Options left at None are the model's own.

    Args:
        model: A zoo name, checkpoint, ``file.py:factory``, ``timm:NAME`` or ``torchvision:NAME``.
        data: Labelled images. A test split is only reported on.
        out: The ``.safetensors`` checkpoint, written at the end, with a ``.png`` beside it.
        val: Images that choose the epoch. By default the validation split, or a tenth of `data`.
        weights: Weights to start from.
        mode: ``"scratch"``, ``"frozen"`` (only the last layer) or ``"fine-tune"``.
        epochs: Passes over the data.
        batch_size: Images in a step, over all processes.
        lr: The peak learning rate.
        optimizer: ``"adam"`` (AdamW) or ``"sgd"`` (Nesterov momentum).
        weight_decay: Applied to weights, not to biases or normalization.
        dropout: The share of values dropped.
        shift: The largest random shift, as a share of the side.
        rotation: The largest random rotation, in degrees.
        zoom: The largest random change of scale, as a share.
        flip: Mirror left and right at random.
        patience: Stop after this many epochs without a better validation loss.
        seed: The same seed gives the same weights on the same CPU and thread count.
        device: ``"cpu"``, ``"cuda"``, ``"mps"`` or ``"auto"``.
        resume: Go on from the last finished epoch of an interrupted run.
        description: The image size and normalization, and options for the model's factory.
    """
    given = {name: value for name, value in locals().items() if name in Recipe.__annotations__}
    out = Path(out)
    check_writable(out, ".safetensors")
    with join_team(device) as team, show_progress(False) if team.rank else nullcontext():
        architecture, named = resolve(model, weights)
        mode, initial = choose_weights(architecture, named, mode)
        splits = load_data(data)
        pool = splits.first("train")
        recipe = make_recipe(mode, architecture.training, given, len(pool))
        labels = _labels(pool, named)
        begun = start(architecture, initial, bool(named), labels, recipe, description)
        card, inherited = begun.card, (initial or Weights({})).trained_on
        del named, initial  # VGG's unused dense layers are half a gigabyte
        prepare(begun.module, card, team.device)

        chosen = load_data(val).first("val", "test", "train") if val else splits.val
        found = {"train": pool, "val": chosen, "test": splits.test}
        sets = {
            role: match_classes(dataset, card.labels, card.wordnet_ids)
            for role, dataset in found.items()
            if dataset and (dataset.labels is not None or role == "val")
        }
        notes = _set_validation_apart(sets, seed)
        say(" ".join(notes))
        total = sum(map(len, sets.values()))
        examples = {
            role: from_pixels(Pixels(dataset, card.preprocessing, total), team.device)
            for role, dataset in sets.items()
        }
        hashes = sets["train"].hashes()
        content = zlib.crc32(np.append(hashes, examples["train"].labels.numpy()).tobytes())
        run = {**asdict(recipe), "model": stamped(card, begun.module).to_json(), "data": content}
        state = StateFile(out.with_name(out.name + ".resume"), run)
        progress = team.from_leader(lambda: _earlier(state) if resume else Progress())

        keep = state.save if team.rank == 0 else lambda progress: None
        outputs = _learn(begun, examples, recipe, team, progress, keep)
        split = "test" if "test" in examples else "val"
        if split == "test" or outputs is None:
            outputs = infer(begun.module, examples[split], team, "Testing")
        truth, answers = examples[split].labels.numpy(), outputs.argmax(1).numpy()
        best, picture = progress.best_epoch, out.with_suffix(".training.png")
        if team.rank == 0:
            from ..training.figure import draw  # matplotlib takes half a second to import

            trained_on = np.append(hashes, inherited)
            save_checkpoint(out, begun.module, stamped(card, begun.module), trained_on)
            state.path.unlink(missing_ok=True)
            title = "test" if split == "test" else "validation"
            content_png = draw(progress.history, best.number, truth, answers, card.labels, title)
            write_atomically(picture, content_png)
    return Training(
        checkpoint=out,
        picture=picture,
        recipe=recipe,
        history=tuple(progress.history),
        best_epoch=best.number,
        val_accuracy=best.val_accuracy,
        test_accuracy=_share(truth == answers) if split == "test" else None,
        classes=tuple(_class_result(i, name, truth, answers) for i, name in enumerate(card.labels)),
        notes=tuple(notes),
    )


def _labels(pool: Dataset, named: Weights | None) -> tuple[str, ...]:
    """The data's classes; in a checkpoint's own order if they are the same ones."""
    labels, earlier = class_names(pool), named.described.get("labels", ()) if named else ()
    by_index = not pool.classes and len(earlier) == len(labels)
    return earlier if by_index or set(map(fold, earlier)) == set(map(fold, labels)) else labels


def _set_validation_apart(sets: dict[str, Dataset], seed: int) -> list[str]:
    """Add a validation split if there is none, and say what each set is for."""
    pool = sets["train"]
    if "val" not in sets:
        assert pool.labels is not None
        classes = len(np.unique(pool.labels))
        count = min(max(round(_VAL_SHARE * len(pool)), classes), max(_MOST_VAL, classes))
        sets["train"], apart = hold_out(pool, count, seed, keep_classes=True)
        sets["val"] = replace(apart, name="it, set apart by class")
    if not sets["val"] or sets["val"].labels is None:
        raise DataError(f"{pool.name}: choosing an epoch needs labelled images besides these")
    jobs = {"train": "Training on", "val": "Choosing the epoch on", "test": "Testing on"}
    return [
        f"{job} {len(sets[r]):,} images of {sets[r].name}." for r, job in jobs.items() if r in sets
    ]


def _earlier(state: StateFile) -> Progress:
    if not state.path.exists():
        say("There is no unfinished run to resume, so this one starts at the beginning.")
        return Progress()
    progress = state.load()
    say(f"Resuming after epoch {len(progress.history)}")
    return progress


def _learn(
    begun: Start,
    examples: dict[str, Examples],
    recipe: Recipe,
    team: Team,
    progress: Progress,
    keep: Callable[[Progress], None],
) -> torch.Tensor | None:
    """Run the mode's stages. Returns the validation outputs if they came at no extra cost."""
    module, sets = begun.module, (examples["train"], examples["val"])
    if recipe.mode == "frozen":
        return fit_head(module, *sets, recipe, team, progress, keep)
    if recipe.mode == "fine-tune" and not begun.keeps_head and not progress.history:
        # A random head's large gradients would wreck the body, so the head is fitted first.
        say("Fitting the new head before fine-tuning")
        first = make_recipe("frozen", {}, {"seed": recipe.seed}, len(sets[0]))
        with show_progress(False):
            fit_head(module, *sets, first, team, Progress())
    with temporary_norms(module) if recipe.folded_norm else nullcontext():
        fit(module, *sets, recipe, team, progress, keep)
    return None


def _share(hits: np.ndarray) -> float | None:
    return 100 * float(hits.mean()) if len(hits) else None


def _class_result(index: int, label: str, truth: np.ndarray, answers: np.ndarray) -> ClassResult:
    found, claimed = answers[truth == index] == index, truth[answers == index] == index
    return ClassResult(label, len(found), _share(found), _share(claimed))
