"""Finding a module's weights among all the tensors of a training checkpoint."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import takewhile

import torch
from torch import nn

from ..runtime.errors import ModelError, some
from .weights import State, Weights

_USUAL = ("state_dict", "model_state_dict", "model_state", "model", "net", "weights")
_AVERAGED = re.compile(r"(?<![a-zA-Z])(ema|Ema|EMA)(?![a-z])|(?<=[a-z])(Ema|EMA)|shadow")
_WRAPPERS = re.compile(r"(?<![^.])(module|_orig_mod)\.")  # of DataParallel and torch.compile
# What training keeps inside a module, and no answer depends on.
_BOOKKEEPING = re.compile(
    r"(^|\.)(\w*_)?(criterion|loss|metrics?|acc|accuracy)(_\w*)?\."
    r"|(^|\.)(n_averaged|total_ops|total_params)$"
)


def find_state(
    module: nn.Module, weights: Weights, chosen: str | None = None
) -> tuple[State, list[str]]:
    """The tensors that are meant for `module`, under its own keys, and notes on which were taken.

    Of several sets, the one under the `chosen` prefix wins, and then one averaged over training.
    """
    if weights.origin.name:  # a checkpoint of ours has nothing else
        return weights.state, []
    own = {_WRAPPERS.sub("", key): key for key in module.state_dict()}
    sets = _by_prefix(weights.state, own)
    if not sets:  # the module may wrap the one that was saved
        shared = _shared_prefix(own)
        sets = _by_prefix(weights.state, {k.removeprefix(shared): v for k, v in own.items()})
    if not sets:
        return weights.state, []
    learnt = [name for name, _ in module.named_parameters()]
    most = max(map(len, sets.values()))
    whole = [p for p, keys in sets.items() if len(keys) == most or all(k in keys for k in learnt)]
    prefix = _choose(whole, sets, weights.state, chosen)
    # An average may leave out what is not learnt, such as batch normalization's statistics.
    fullest = next(keys for keys in sets.values() if len(keys) == most)
    used = fullest | sets[prefix]
    state = {key: weights.state[stored] for key, stored in used.items()}
    spoken_for = {stored for other in whole for stored in sets[other].values()}
    rest = [key for key in weights.state if key not in spoken_for]
    averages = [key for key in rest if _AVERAGED.search(key)]
    notes = []
    if _AVERAGED.search(prefix) or (len(whole) > 1 and not averages):
        kind = "averaged (EMA) weights" if _AVERAGED.search(prefix) else "weights"
        others = some([_name(other) for other in whole if other != prefix])
        notes.append(f"Took the {kind} under {_name(prefix)!r}.")
        notes += [f"--weights-key chooses the others: {others}."] if others else []
    elif averages and chosen is None:
        notes.append(_take_listed_averages(state, learnt, {k: weights.state[k] for k in averages}))
    strays = [key for key in rest if key not in averages and _is_layer(key, prefix)]
    # Those under the prefix belong to another architecture, which `load_state` will say.
    state |= {k.removeprefix(prefix): weights.state[k] for k in strays if k.startswith(prefix)}
    if beside := [key for key in strays if not key.startswith(prefix)]:
        notes.append(f"Left out what lies beside {_name(prefix)!r}: {some(beside)}.")
    return state, notes


def _by_prefix(stored: State, own: dict[str, str]) -> dict[str, dict[str, str]]:
    """For each prefix that some of the `own` keys have in the file: those keys, and the file's."""
    sets: dict[str, dict[str, str]] = defaultdict(dict)
    for key in stored:
        parts = key.split(".")
        for cut in range(len(parts)):
            ending = _WRAPPERS.sub("", ".".join(parts[cut:]))
            if ending in own:
                sets["".join(f"{part}." for part in parts[:cut])][own[ending]] = key
                break
    return sets


def _choose(
    prefixes: list[str], sets: dict[str, dict[str, str]], stored: State, chosen: str | None
) -> str:
    names = some(list(map(_name, prefixes)), 12)
    if chosen is not None:
        fitting = [p for p in prefixes if _name(p) == chosen]
        fitting = fitting or [p for p in prefixes if f".{chosen}." in f".{p}"]
        if len(fitting) != 1:
            raise ModelError(f"--weights-key takes one of {names}; got {chosen!r}")
        return fitting[0]
    averaged = [prefix for prefix in prefixes if _AVERAGED.search(prefix)]
    usual = [prefix for prefix in prefixes if prefix.split(".")[0] in _USUAL]
    first, *others = averaged or usual or prefixes
    for other in others:
        shared: Collection[str] = sets[first].keys() & sets[other].keys()
        if not all(torch.equal(stored[sets[first][k]], stored[sets[other][k]]) for k in shared):
            raise ModelError(f"several sets of weights fit. Choose with --weights-key: {names}")
    return first


def _shared_prefix(keys: Iterable[str]) -> str:
    levels = zip(*(key.split(".")[:-1] for key in keys), strict=False)
    return "".join(f"{x[0]}." for x in takewhile(lambda level: len(set(level)) == 1, levels))


def _name(prefix: str) -> str:
    return prefix.removesuffix(".") or "."


def _is_layer(key: str, prefix: str) -> bool:
    """Whether a tensor that the module has no use for looks like part of a network."""
    is_near = key.startswith(prefix) or key.endswith((".weight", ".bias"))
    return is_near and not _BOOKKEEPING.search(key)


def _take_listed_averages(state: State, learnt: list[str], averages: State) -> str:
    """Some libraries keep the averages as a bare list, in the order of the parameters."""
    listed = [tensor for key, tensor in averages.items() if key.rpartition(".")[2].isdigit()]
    name = _name(_shared_prefix(averages))
    if [tensor.shape for tensor in listed] != [state[key].shape for key in learnt if key in state]:
        return f"Took the raw weights, since the averaged ones under {name!r} do not fit the model."
    state.update(zip(learnt, listed, strict=False))
    return f"Took the averaged (EMA) weights under {name!r}."
