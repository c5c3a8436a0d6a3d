"""Resolving a MODEL argument."""

import copy
from dataclasses import replace
from pathlib import Path

from torch import nn

from ..data.hashes import TrainingImages
from ..runtime.card import Card
from ..runtime.errors import EdgeCNNError, InputError, ModelError, first_line
from ..support import zoo
from ..support.outputs import PathLike
from .architecture import Architecture
from .description import Description, make_card
from .edits import apply_edits
from .factory import from_file, from_zoo
from .faults import check_repeatable
from .hugging_face import from_folder, from_hub
from .libraries import from_timm, from_torchvision
from .matching import find_state
from .network import Network
from .outputs import kind_of_scores, with_one_output
from .weights import State, Weights, load_state, read_weights, weights_hash

_LIBRARIES = {"timm": from_timm, "torchvision": from_torchvision, "hf": from_hub}


def by_name(name: str) -> Architecture | None:
    """The architectures that need none of the user's code, which a stored file may name."""
    library, _, rest = name.partition(":")
    if name.lower() in zoo.FACTORIES:
        return from_zoo(name.lower())
    return _LIBRARIES[library](rest) if library in _LIBRARIES and rest else None


def resolve(model: PathLike, weights: PathLike | None) -> tuple[Architecture, Weights | None]:
    """The architecture that `model` names, and the weights that the arguments name, if any."""
    text = str(model)
    file, _, factory = text.rpartition(":")
    architecture = from_file(Path(file), factory) if file.endswith(".py") else by_name(text)
    if not architecture and Path(text).is_dir():
        architecture = from_folder(Path(text))
    if architecture:
        return architecture, None if weights is None else read_weights(Path(weights))
    if not Path(text).suffix or text.endswith(".py"):
        raise ModelError(
            f"{text}: not a model. Name one of {', '.join(zoo.FACTORIES)}, a checkpoint, "
            "file.py:factory, timm:NAME, torchvision:NAME, hf:NAME or a Hugging Face folder."
        )
    if weights is not None:
        raise InputError(f"{text} holds weights already, so --weights does not apply")
    stored = read_weights(Path(text))
    if architecture := by_name(stored.origin.name):
        return architecture, stored
    raise ModelError(
        f"{text}: its architecture is not built in. Name the code yourself: "
        f"{stored.origin.name or 'file.py:factory'} --weights {text}"
    )


def build(architecture: Architecture, card: Card, weights: Weights | None) -> nn.Module:
    """A module for `card`, made ready for `weights` or else freshly initialized."""
    try:
        module = architecture.build(card, list(weights.state) if weights else [])
    except EdgeCNNError:
        raise
    except Exception as error:  # the user's own code, or a library given the user's options
        raise ModelError(f"cannot build {architecture.name}: {first_line(error)}") from error
    if not isinstance(module, nn.Module):
        raise ModelError(f"{architecture.name} returned a {type(module).__name__}, not a module")
    apply_edits(module, card.source.edits)
    return module


def state_for(
    module: nn.Module, architecture: Architecture, weights: Weights, card: Card
) -> tuple[State, list[str]]:
    """The part of `weights` that is meant for `module`, and notes on the choice."""
    renamed = {architecture.rename(key): value for key, value in weights.state.items()}
    return find_state(
        module, replace(weights, state=renamed), card.source.choices.get("weights_key")
    )


def load_network(
    model: PathLike | nn.Module,
    weights: PathLike | None,
    description: Description,
    *,
    untrained: bool = False,
) -> Network:
    """A trained model and its card. A module that the caller passes is never changed.

    With `untrained`, an architecture that has no weights gets random ones, and ten classes.
    """
    notes: list[str] = []
    if isinstance(model, nn.Module):
        if weights is not None:
            raise InputError("load the weights into the module before passing it")
        module, found = _plain(model), Weights({})
        card = make_card(type(module).__name__, {}, description)
    else:
        architecture, named = resolve(model, weights)
        if not named and not architecture.pretrained:
            if untrained:
                stated = {"labels": tuple("0123456789"), **architecture.defaults}
                card = make_card(architecture.name, stated, description)
                module, _ = with_one_output(build(architecture, card, None), card, is_ours=True)
                return Network(module, card, TrainingImages())
            raise ModelError(
                f"{architecture.name} has no weights. Pass --weights, or make some with "
                "`edgecnn train`."
            )
        found = named or architecture.pretrained()  # type: ignore[misc]
        card = make_card(architecture.name, found.described or architecture.declared, description)
        given = {key: getattr(card.source, key) for key in ("name", "options", "choices")}
        card = replace(card, source=replace(found.origin, **given))
        module = build(architecture, card, found)
        state, notes = state_for(module, architecture, found, card)
        load_state(module, state, architecture.name)
        module.float().eval()
    module, kind = with_one_output(module, card, is_ours=not isinstance(model, nn.Module))
    network = Network(module, stamped(card, module), found.trained_on, notes)
    if untrained:  # only its layers are of interest
        return network
    check_repeatable(network)
    return replace(network, card=replace(network.card, output=kind_of_scores(module, card, kind)))


def stamped(card: Card, module: nn.Module) -> Card:
    """`card`, with the hash of the module's weights."""
    return replace(card, source=replace(card.source, sha256=weights_hash(module)))


def _plain(module: nn.Module) -> nn.Module:
    """`module` without its wrappers; a copy if it is not already fp32 on the CPU."""
    while hasattr(module, "_orig_mod") or type(module).__name__.endswith("DataParallel"):
        module = next(module.children())
    kinds = {t.type() for t in module.state_dict().values() if t.is_floating_point()}
    return module if kinds <= {"torch.FloatTensor"} else copy.deepcopy(module).cpu().float()
