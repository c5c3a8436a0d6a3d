"""Cards and pictures on which every app has to give the Python predictor's numbers."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch
from PIL import Image
from torch import nn

import edgecnn
from edgecnn.graph.write import add_card, metadata_entry
from edgecnn.runtime.card import INTERPOLATIONS
from tests.helpers import RGB, display_p3, encoded, in_display_p3, photo, png_bytes
from tests.paper import SCENES, on_paper

RULES = [
    *({"interpolation": method, "shorter_side": 39} for method in INTERPOLATIONS),
    {"pad": 114},
    {"pad": 0, "interpolation": "opencv-linear"},
    {"shorter_side": 35, "squash": True, "crop_rounding": "down"},
]


def expected(model, paths):
    """Each picture's probabilities, or None where it is refused."""
    results = edgecnn.Predictor(model).predict_stream(paths, yield_errors=True)
    return [getattr(result, "probabilities", None) for result in results]


@pytest.fixture(scope="session")
def variety(tmp_path_factory):
    """`cases` of a model, pictures and their probabilities, and files with `unknown` cards."""
    folder, random = tmp_path_factory.mktemp("variety"), np.random.default_rng(0)
    torch.manual_seed(0)  # a dense layer on the pixels notices any that differ
    module = nn.Sequential(nn.Flatten(), nn.Linear(3072, 4))
    base = edgecnn.export(module, out=folder, labels="a,b,c,d", bgr=True, **RGB).fastest
    card, bare = edgecnn.Predictor(base).card, onnx.load(base)
    del bare.metadata_props[:]

    def model(name, output="logits", **rule):
        onnx.save(bare, path := folder / f"{name}.onnx")
        add_card(
            path, replace(card, output=output, preprocessing=replace(card.preprocessing, **rule))
        )
        return path

    def saved(**contents):
        for name, content in contents.items():
            (folder / name).write_bytes(content)
        return [folder / name for name in contents]

    def noise(*size):
        return encoded(Image.fromarray(random.integers(0, 256, (*size, 3), np.uint8)), "PNG")

    sizes = saved(wide=noise(70, 130), tall=noise(117, 60), small=noise(9, 14))
    cases = [(model(number, **rule), sizes) for number, rule in enumerate(RULES)]
    wide, samples = in_display_p3(photo()), np.asarray(photo(), np.uint16) * 16
    pictures = saved(
        p3_jpeg=encoded(wide, "JPEG", icc_profile=display_p3()),
        p3_png=encoded(wide, "PNG", icc_profile=display_p3()),
        no_alpha=encoded(Image.merge("RGBA", [*photo().split(), Image.new("L", wide.size)]), "PNG"),
        full_range=png_bytes(samples * 16, (b"gAMA", (100_000).to_bytes(4))),
        undeclared=png_bytes(samples),
        declared=png_bytes(samples, (b"sBIT", bytes([12] * 3))),
    )
    cases.append((model("pictures", "multi-label-logits"), pictures))
    unknown = []
    for number, (old, new) in enumerate(
        [('"version":2', '"version":3'), ('"pad"', '"gamma"'), ("bilinear", "area")]
    ):
        entry = metadata_entry("edgecnn", card.to_json().replace(old, new))
        unknown += saved(**{f"unknown{number}.onnx": bare.SerializeToString() + entry})
    return SimpleNamespace(
        cases=[(*case, expected(*case)) for case in cases],
        unknown=unknown,
        told=model("told", bit_depth=12),
    )


@pytest.fixture(scope="session")
def paper(tmp_path_factory, digits, exported):
    """Digits on each kind of paper, a small one and a blank sheet, and their probabilities."""
    folder, random = tmp_path_factory.mktemp("paper"), np.random.default_rng(0)
    contents = [on_paper(x, random, SCENES[i % 3]) for i, x in enumerate(digits[0][::25])]
    far = Image.new("L", (1600, 1200), 230)
    far.paste(40, (900, 300), Image.fromarray(digits[0][0]).resize((60, 60)))
    paths = []
    for number, content in enumerate([*contents, encoded(far, "PNG"), on_paper(None, random)]):
        paths.append(folder / str(number))
        paths[-1].write_bytes(content)
    return exported["fp32"], paths, expected(exported["fp32"], paths)
