"""The digit reader's accuracy on MNIST's test digits: as they are, redrawn, and on real paper."""

import argparse
import sys
from pathlib import Path

import numpy as np
from samples import labelled

from edgecnn import Predictor
from edgecnn.cli.output import print_table

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.helpers import redrawn
from tests.paper import SCENES, on_paper

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file")
parser.add_argument("mnist")
parser.add_argument("--count", type=int, default=2000, help="digits for each kind of paper")
args = parser.parse_args()
predictor, random = Predictor(args.file), np.random.default_rng(2027)
dataset = labelled(args.mnist, predictor.card)
digits = dataset.images[..., 0]


def right(images, labels):
    """A blank sheet has the label -1, and the right answer to it is an error."""
    results = predictor.predict_stream(images, yield_errors=True)
    return f"{np.mean([getattr(result, 'index', -1) for result in results] == labels):.2%}"


rows = [
    ("As they are", right(digits, dataset.labels), ""),
    ("Redrawn", right((redrawn(digit, random) for digit in digits), dataset.labels), ""),
]
for scenes in [(), *((scene,) for scene in SCENES), SCENES]:
    written = (on_paper(digit, random, *scenes) for digit in digits[: args.count])
    blank = (on_paper(None, random, *scenes) for _ in range(args.count // 10))
    shares = right(written, dataset.labels[: args.count]), right(blank, np.array(-1))
    rows.append((", ".join(scenes) or "plain paper", *shares))
print_table(("Picture", "Digits read", "Blank sheets refused"), rows)
