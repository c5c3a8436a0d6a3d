"""Folders of photos: flat or with one folder a class, and either of those in splits."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np

from ..runtime.errors import DataError, some
from ..support.progress import say
from .dataset import ROLES, Dataset, Splits, from_names
from .files import find_images
from .tables import load_table

# A folder's entries by name: each image's path, and the tree of each folder that has images.
Tree: TypeAlias = "dict[str, Tree | str]"
_ROBOFLOW_TABLE = "_classes.csv"
_FILLER = {"set", "sets", "data", "dataset", "image", "images", "img", "imgs", "split", "photos"}


def load_folder(folder: Path) -> Splits:
    """The splits under `folder`; without any, all its images as the training split."""
    tree: Tree = {}
    for path in find_images(folder):
        *names, file = Path(path).relative_to(folder).parts
        branch = tree
        for inner in names:
            branch = branch.setdefault(inner, {})  # type: ignore[assignment]
        branch[file] = path
    if not tree:
        raise DataError(f"{folder}: found no images or IDX files there")
    while not (roles := _split_roles(folder, tree)) and (name := _wrapper(folder, tree)):
        folder, tree = folder / name, _folders(tree)[name]
    children = _folders(tree)
    if roles:
        return Splits(
            **{role: _split(folder / name, children[name]) for name, role in roles.items()}
        )
    return _splits_in_classes(folder, children) or Splits(_split(folder, tree))


def _folders(tree: Tree) -> dict[str, Tree]:
    return {name: entry for name, entry in tree.items() if isinstance(entry, dict)}


def _images(tree: Tree) -> list[str]:
    return [
        x
        for entry in tree.values()
        for x in ([entry] if isinstance(entry, str) else _images(entry))
    ]


def _wrapper(folder: Path, tree: Tree) -> str | None:
    """The name of the only thing in `tree`, if that is a folder and no class."""
    name, inner = next(iter(tree.items()))
    if len(tree) > 1 or isinstance(inner, str):
        return None
    is_plain = name.lower() in _FILLER or (folder / name / _ROBOFLOW_TABLE).is_file()
    return name if _folders(inner) or is_plain else None


def _unwrapped(folder: Path, tree: Tree) -> tuple[Path, Tree]:
    """The folder and the tree inside any wrappers."""
    while name := _wrapper(folder, tree):
        folder, tree = folder / name, _folders(tree)[name]
    return folder, tree


def _class_names(folder: Path, tree: Tree) -> set[str]:
    _, inner = _unwrapped(folder, tree)
    return set(_folders(inner))


def _role(name: str, is_nested: bool) -> str | None:
    """The split that a folder's name suggests. Without classes in it, `train_station` is none."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    words = [re.sub("(?<=.)(set|data)$", "", word.lower()) for word in words]
    roles = {ROLES[word] for word in words if word in ROLES}
    is_bare = all(word in ROLES or word in _FILLER for word in words)
    return roles.pop() if len(roles) == 1 and (is_nested or is_bare) else None


def _split_roles(folder: Path, tree: Tree) -> dict[str, str]:
    """The role of each folder that is a split. There is none if the folders are classes."""
    classes = {name: _class_names(folder / name, inner) for name, inner in _folders(tree).items()}
    roles = {name: role for name in classes if (role := _role(name, bool(classes[name])))}
    others = [name for name in classes if name not in roles]
    known = set().union(*(classes[name] for name in roles))
    alike = [name for name in others if len(classes[name] & known) > len(classes[name]) / 2]
    is_repeated = len(set(roles.values())) < len(roles)
    if not known and (others or is_repeated):  # a class may be called train
        is_listed = any((folder / name / _ROBOFLOW_TABLE).is_file() for name in roles)
        if not is_listed and (len(roles) < 2 or is_repeated or len(others) > len(roles)):
            return {}
    if len(alike) == 1 and len(roles) == 1:  # such as holdout/ beside train/
        return roles | {alike[0]: "test" if "train" in roles.values() else "train"}
    if len(roles) == 1 and others and not alike and all(classes[name] for name in others):
        return {}  # every class has folders of its own, and train's are no one else's
    if is_repeated or alike or (others and (len(roles) < 2 or not known)):
        raise DataError(
            f"{folder}: its folders ({some(list(classes), 8)}) are neither all splits nor all "
            "classes. Name the one to use, or keep only one each for train, val and test."
        )
    if others:
        say(f"Passing over {some(others)} in {folder}: only the splits are read")
    return roles


def _splits_in_classes(folder: Path, children: Mapping[str, Tree]) -> Splits | None:
    """For ``cat/train``, ``cat/test``, ``dog/train`` and so on."""
    images: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for label, tree in children.items():
        for name, inner in tree.items():
            if isinstance(inner, str) or not (role := _role(name, is_nested=False)):
                return None
            images[role] += [(path, label) for path in _images(inner)]
    splits = {role: _labelled(f"{folder} ({role})", pairs) for role, pairs in images.items()}
    return Splits(**splits) if splits else None


def _split(folder: Path, tree: Tree) -> Dataset:
    folder, tree = _unwrapped(folder, tree)
    if (folder / _ROBOFLOW_TABLE).is_file():
        return load_table(folder / _ROBOFLOW_TABLE).first("train")
    children = _folders(tree)
    if not children:
        return Dataset(str(folder), np.array(_images(tree), object))
    if loose := [name for name in tree if name not in children]:
        raise DataError(
            f"{folder}: {loose[0]} lies beside the class folders, so it has no label. "
            "Move it into one, or out of the way."
        )
    pairs = [(path, label) for label, inner in children.items() for path in _images(inner)]
    dataset, inside = _labelled(str(folder), pairs), [set(inner) for inner in children.values()]
    if all(_folders(x) == x for x in children.values()) and len(set.intersection(*inside)) > 1:
        return replace(
            dataset,
            doubt=f"{folder}: its folders ({some(list(children))}) all hold the same folders "
            f"({some(sorted(inside[0]))}), so either may be the classes. If the outer ones are "
            "splits, call them train, val and test. If not, move the images up into them.",
        )
    return dataset


def _labelled(name: str, pairs: list[tuple[str, str]]) -> Dataset:
    paths, labels = zip(*pairs, strict=True)
    return from_names(name, np.array(paths, object), labels)
