"""How far a large JPEG's reduced decode is from a full one, in pixels, in time and in answers."""

import argparse
import io
from functools import partial

import numpy as np
from PIL import Image
from rounds import race, ratio
from samples import as_mosaic, as_phone_photo, labelled

from edgecnn import Predictor
from edgecnn.cli.output import print_table
from edgecnn.evaluate.compare import compare
from edgecnn.support.parallel import ordered_map

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file")
parser.add_argument("data", help="labelled photos")
args = parser.parse_args()
predictor = Predictor(args.file)
dataset = labelled(args.data, predictor.card)
SIZES = (4032, 3024), (2850, 1900), (2001, 1499), (6000, 4001)


def whole(content):
    return predictor.preprocess(Image.open(io.BytesIO(content)))  # a PIL image is never reduced


def error(content):
    return np.abs(whole(content).astype(int) - predictor.preprocess(content)).mean()


rows = []
for title, make in {
    "A photo, enlarged, with grain": lambda paths, size, p3: as_phone_photo(paths[0], size, p3),
    "Photos side by side, enlarged twice": partial(as_mosaic, zoom=2),
    "Photos side by side": partial(as_mosaic, zoom=1),
}.items():
    for p3 in (False, True):
        contents = [make(dataset.images[i * 50 :], size, p3=p3) for i, size in enumerate(SIZES)]
        calls = {"whole": whole, "ours": predictor.preprocess}
        times = race({name: partial(call, contents[0]) for name, call in calls.items()}, 7, turn=0)
        errors = (f"{error(content):.2f}" for content in contents)
        rows.append((title + ", P3" * p3, *errors, ratio(times["whole"], times["ours"])))
print_table(("Picture", *(f"{w} x {h}" for w, h in SIZES), "Full decode's time / ours"), rows)


def both(path):
    content = as_phone_photo(path)
    return whole(content), predictor.preprocess(content)


pixels = zip(*ordered_map(both, dataset.images, 2), strict=True)
found = compare(
    *(predictor.run(np.stack(x)) for x in pixels), predictor.card.output, dataset.labels
)
print(f"Agreement {found.agreement:.2f}%, drop {found.drop}, {found.images:,} images")
