"""A user's own ONNX file for `edgecnn optimize`: ResNet-18, fine-tuned by the usual recipe.

It writes `resnet.onnx`, the same network as `resnet.safetensors` for `inference.py`, and `data/`,
whose `val` split has the fifth of the pictures that the network did not learn from.
"""

import argparse
import shutil
from pathlib import Path

import torch
import usual
from samples import labelled

from edgecnn.data.hashes import TrainingImages
from edgecnn.networks.description import make_card
from edgecnn.networks.load import stamped
from edgecnn.networks.weights import checkpoint_bytes

NAME = "resnet18.a1_in1k"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("photos", type=Path, help="class folders")
parser.add_argument("out", type=Path)
args = parser.parse_args()

classes = sorted(args.photos.iterdir())
for folder in classes:
    for number, path in enumerate(sorted(folder.iterdir())):
        home = args.out / "data" / ("train" if number % 5 else "val") / folder.name
        home.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, home)

labels = [folder.name for folder in classes]
card = make_card(f"timm:{NAME}", {}, {**usual.DESCRIPTION, "labels": labels})
module = usual.fine_tuned(labelled(args.out / "data" / "train", card), card, 0, NAME)
module = module.eval().to(memory_format=torch.contiguous_format)
example = (torch.zeros(1, 3, 224, 224),)
torch.onnx.export(module, example, args.out / "resnet.onnx", external_data=False)
content = checkpoint_bytes(module, stamped(card, module), TrainingImages())
(args.out / "resnet.safetensors").write_bytes(content)
