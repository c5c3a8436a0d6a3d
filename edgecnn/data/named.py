"""Data sets known by name: downloaded once, checked and cached."""

from __future__ import annotations

import gzip
import hashlib
import zlib
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from ..runtime.errors import DataError, first_line, missing_extra
from ..support.cache import cache_folder
from ..support.outputs import claim
from ..support.progress import say
from .dataset import Splits
from .idx import load_idx

FILES = tuple(
    f"{split}-{part}-ubyte.gz"
    for split in ("train", "t10k")
    for part in ("images-idx3", "labels-idx1")
)
_LARGEST_FILE = 64 << 20  # unpacked; the largest of them has 47 MB


@dataclass(frozen=True)
class Published:
    """Where the four files are, the SHA-256 of each one unpacked, and the class names.

    Mirrors repack the files, so the archives' own sums differ from copy to copy.
    """

    url: str
    sha256: tuple[str, ...]
    classes: tuple[str, ...]


NAMED = {
    "mnist": Published(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        (
            "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
            "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
            "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
            "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
        ),
        tuple("0123456789"),
    ),
    "fashion-mnist": Published(
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        (
            "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
            "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
            "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
            "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
        ),
        (
            *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
            *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
        ),
    ),
}


def load_named(name: str) -> Splits:
    """The set called `name`, from the cache if it is there."""
    if not find_spec("pooch"):
        raise missing_extra("pooch, which downloads data sets,", "export")
    import pooch

    published = NAMED[name]
    folder = cache_folder() / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file, sha256 in zip(FILES, published.sha256, strict=True):
            if (folder / file).exists():
                _check(folder / file, sha256)
                continue
            say(f"Downloading {published.url}{file}")
            with claim([folder / file], force=True, wait=True) as outputs:
                pooch.HTTPDownloader()(published.url + file, str(outputs.scratch / file), None)
                _check(outputs.scratch / file, sha256)
                outputs.publish(outputs.scratch / file, folder / file)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        cause = first_line(error.__cause__ or error)[:160]
        raise DataError(
            f"cannot fetch {name} ({cause}). Download {', '.join(FILES)} from {published.url} "
            f"and put them in {folder}"
        ) from error
    splits = load_idx(folder / file for file in FILES)
    return Splits(
        **{
            role: replace(splits.first(role), name=f"{name} ({role})", classes=published.classes)
            for role in ("train", "test")
        }
    )


def _check(path: Path, sha256: str) -> None:
    with gzip.open(path) as file:
        if hashlib.sha256(file.read(_LARGEST_FILE)).hexdigest() != sha256:
            raise ValueError(f"{path.name} has the wrong checksum")
