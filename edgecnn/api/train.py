"""`edgecnn.train`."""

from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Unpack

from ..data.hashes import TrainingImages, hash_bytes
from ..data.load import load_data
from ..evaluate.labels import ClassResult, accuracy, class_results
from ..networks.description import Description
from ..networks.load import resolve, stamped
from ..networks.weights import checkpoint_bytes
from ..runtime.errors import CheckError
from ..support.outputs import FORCE, RESUME_OR_FORCE, PathLike, claim, output_file
from ..support.progress import say, show_progress
from ..training.hyperparameters import Hyperparameters, make_hyperparameters
from ..training.processes import join_processes
from ..training.run import choose_labels, learn, training_roles
from ..training.start import choose_weights, make_start, prepare
from ..training.state import Epoch, Progress, StateFile


@dataclass(frozen=True)
class Training:
    """`classes` is measured on the test split, or without one on the validation split."""

    checkpoint: Path
    picture: Path
    recipe: Hyperparameters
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
    force: bool = False,
    **description: Unpack[Description],
) -> Training:
    """Train `model` on `data`, and save its best epoch. Options left at None are the model's own.

    Args:
        model: A zoo name, checkpoint, ``file.py:factory``, ``timm:NAME``, ``torchvision:NAME``,
            ``hf:NAME`` or Hugging Face folder.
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
        force: Replace an earlier checkpoint, or an unfinished run.
        description: The image size and normalization, and options for the model's factory.
    """
    given = {
        key: value for key, value in locals().items() if key in Hyperparameters.__annotations__
    }
    out = output_file(out, ".safetensors")
    picture, unfinished = out.with_suffix(".training.png"), out.with_name(out.name + ".resume")
    claiming = claim(
        [out, picture, unfinished],
        force=force or (resume and unfinished.exists()),
        inputs=[model, weights],
        refusal=RESUME_OR_FORCE if unfinished.exists() else FORCE,
    )
    with join_processes(device) as processes, ExitStack() as stack:
        if processes.rank:
            stack.enter_context(show_progress(False))
        outputs = processes.from_leader(lambda: stack.enter_context(claiming))
        architecture, named = resolve(model, weights)
        mode, initial = choose_weights(architecture, named, mode)
        splits = load_data(data)
        pool = splits.first("train")
        settings = make_hyperparameters(mode, architecture.training, given, len(pool))
        labels = choose_labels(pool, named, description.get("labels"))
        start = make_start(architecture, initial, bool(named), labels, settings, description)
        module, card = start.module, start.card
        inherited = initial.trained_on if initial else TrainingImages()
        del named, initial  # VGG's unused dense layers are half a gigabyte
        prepare(module, card, processes.device)
        roles = training_roles(splits, load_data(val) if val else None, card, inherited, seed)
        del splits, pool
        say(" ".join(roles.notes))

        content = hash_bytes(roles.training_hashes.tobytes() + roles.training.strata.tobytes())
        run = {**asdict(settings), "model": stamped(card, module).to_json(), "data": content}
        state = StateFile(unfinished, run, outputs)
        progress = processes.from_leader(state.load if resume else Progress)
        keep = state.save if processes.rank == 0 else lambda progress: None
        try:
            answers = learn(start, roles, settings, processes, progress, keep)
        except CheckError:
            if progress.history:  # its own state would only diverge again
                unfinished.unlink(missing_ok=True)
            raise
        truth, best = (roles.test or roles.validation).strata, progress.best_epoch
        if processes.rank == 0:
            from ..reporting.training import draw  # matplotlib takes half a second to import

            trained_on = inherited.extended(roles.training_hashes)
            outputs.write(out, checkpoint_bytes(module, stamped(card, module), trained_on))
            unfinished.unlink(missing_ok=True)
            split = "test" if roles.test else "validation"
            outputs.write(
                picture, draw(progress.history, best.number, truth, answers, card.labels, split)
            )
    return Training(
        checkpoint=out,
        picture=picture,
        recipe=settings,
        history=tuple(progress.history),
        best_epoch=best.number,
        val_accuracy=best.val_accuracy,
        test_accuracy=accuracy(answers, truth) if roles.test else None,
        classes=class_results(answers, truth, card.labels),
        notes=roles.notes,
    )
