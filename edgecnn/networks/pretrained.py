"""The two timm networks that students come from: the one that they start as, and their teacher."""

from functools import cache
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from ..runtime.errors import ModelError, first_line
from ..support.cache import cache_folder
from .hub import download
from .libraries import library

STUDENT = "mobilenetv4_conv_small.e2400_r224_in1k"
TEACHER = "vit_small_patch14_dinov2.lvd142m"
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's, on which both were trained
_FILE = "model.safetensors"


def weights_files() -> dict[str, Path]:
    """Each network's weights: a copy in edgecnn's cache folder, or else Hugging Face's."""
    return _weights_files(cache_folder())


@cache
def _weights_files(folder: Path) -> dict[str, Path]:
    copies = {name: folder / f"{name}.safetensors" for name in (STUDENT, TEACHER)}
    found = {name: copy for name, copy in copies.items() if copy.is_file()}
    try:
        for name in [name for name in copies if name not in found]:
            found[name] = download(f"timm/{name}", _FILE)
    except ModelError as error:
        steps = [
            f"https://huggingface.co/timm/{name}/resolve/main/{_FILE} as {copy}"
            for name, copy in copies.items()
            if name not in found
        ]
        raise ModelError(
            f"cannot download pretrained weights ({first_line(error.__cause__ or error)[:160]}). "
            f"Save {', and '.join(steps)}"
        ) from error
    return found


def pretrained(name: str, **options: Any) -> Any:
    """A new module with the published weights, frozen and in evaluation mode."""
    timm, file = library("timm"), weights_files()[name]
    try:
        module = timm.create_model(name, True, pretrained_cfg_overlay={"file": file}, **options)
    except (SafetensorError, RuntimeError, KeyError) as error:
        raise ModelError(f"{file}: not the weights of {name} ({first_line(error)})") from error
    return module.eval().requires_grad_(False)
