"""Where the zoo's files are, and the factory behind each name."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the folder inside the package; a checkout has it beside the package.
FOLDER = _PACKAGE / "models" if (_PACKAGE / "models").is_dir() else _PACKAGE.parent / "models"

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
