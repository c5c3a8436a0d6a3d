"""Where the zoo's files are, and the factory behind each name."""

from pathlib import Path


def shipped(name: str) -> Path:
    """A folder that a wheel carries inside the package, and a checkout has beside it."""
    package = Path(__file__).resolve().parents[1]
    return package / name if (package / name).is_dir() else package.parent / name


FOLDER = shipped("models")
FACTORIES = {
    "lenet5": "lenet5.py:lenet5",
    "fashion-cnn": "fashion_cnn.py:fashion_cnn",
    "mlp": "mlp.py:mlp",
    "vgg16": "vgg.py:vgg16",
    "vgg19": "vgg.py:vgg19",
}

LENET5_WEIGHTS = FOLDER / "lenet5.safetensors"
LENET5_FILE = FOLDER / "lenet5.fp32.onnx"
DIGITS = FOLDER / "digits.npz"
IMAGENET_LABELS = FOLDER / "imagenet.txt"
