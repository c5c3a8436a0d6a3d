"""What decoding does to accuracy: large JPEGs at reduced scale, or MNIST as people redraw it."""

import argparse
import io
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from samples import as_phone_photo, labelled

from edgecnn import Predictor
from edgecnn.evaluate.compare import compare
from edgecnn.support.parallel import ordered_map

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.helpers import redrawn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file")
parser.add_argument("data", help="labelled photos, or MNIST")
args = parser.parse_args()
predictor = Predictor(args.file)
dataset = labelled(args.data, predictor.card)
random = np.random.default_rng(2027)


def whole_and_reduced(path):
    content = as_phone_photo(path, (3000, 3000))
    whole = Image.open(io.BytesIO(content))  # a PIL image is never decoded at reduced scale
    return predictor.preprocess(whole), predictor.preprocess(content)


def report(title, plain, other):
    outputs = (predictor.run(np.stack(pixels)) for pixels in (plain, other))
    found = compare(*outputs, predictor.card.output, dataset.labels)
    print(f"{title}: {found.accuracy:.2f}% against {found.reference_accuracy:.2f}%, ", end="")
    print(f"drop {found.drop}, agreement {found.agreement:.2f}%, {found.images:,} images")


if dataset.on_disk:
    report("Reduced", *zip(*ordered_map(whole_and_reduced, dataset.images, 2), strict=True))
else:
    report("Normalized", dataset.images, list(map(predictor.preprocess, dataset.images)))
    drawn = (redrawn(digit[..., 0], random) for digit in dataset.images)
    report("Redrawn", dataset.images, list(map(predictor.preprocess, drawn)))
