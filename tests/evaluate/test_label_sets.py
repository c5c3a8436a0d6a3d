"""A model with one sigmoid a class, from export to its answers."""

import itertools

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import edgecnn
from edgecnn import Predictor
from edgecnn.evaluate.budget import Budget
from edgecnn.evaluate.compare import RunningComparison
from tests.helpers import cli, serving

NAMES = ["red", "green", "blue"]


@pytest.fixture(scope="module")
def mixtures(tmp_path_factory):
    """Pictures of every mix of the three colours, with a column for each in a table."""
    folder, random = tmp_path_factory.mktemp("mixtures"), np.random.default_rng(0)
    rows = ["filename,blue,red,green"]
    for number, (r, g, b) in enumerate(list(itertools.product((0, 1), repeat=3)) * 50):
        pixels = random.integers(0, 100, (8, 8, 3)) + 150 * np.array([r, g, b])
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{number}.png")
        rows.append(f"{number}.png,{b},{r},{g}")
    (folder / "_classes.csv").write_text("\n".join(rows))
    return folder


@pytest.fixture(scope="module", params=[[nn.Sigmoid()], []])
def report(request, mixtures, tmp_path_factory):
    module = nn.Sequential(
        nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 3, False), *request.param
    )
    module[2].weight.data = torch.diag(torch.tensor([3.0, 2.0, 1.0]))
    described = {"labels": NAMES, "size": 8, "mean": [0.5] * 3, "std": [0.2] * 3}
    output = None if request.param else "multi-label-logits"
    return edgecnn.export(
        module, data=mixtures, out=tmp_path_factory.mktemp("out"), output=output, **described
    )


def test_export_and_validate(report, mixtures):
    fp32, int8 = report.files
    assert report.passed and int8.comparison.accuracy == 100 and not int8.comparison.drop.estimated
    for against in (fp32.path, None):
        found = edgecnn.validate(int8.path, against=against, data=mixtures, min_accuracy=95)
        assert found.passed and [(x.images, x.recall) for x in found.classes] == [(200, 100)] * 3


def test_answers(report, mixtures, tmp_path):
    file, black, yellow = report.files[1].path, mixtures / "0.png", mixtures / "6.png"
    result = Predictor(file).predict(yellow)
    assert (result.labels(), result.labels(0.97), result.labels(0)) == (NAMES[:2], NAMES[:1], NAMES)
    lines = cli("predict", file, black, yellow).out.splitlines()
    assert [line.split()[1] for line in lines[1:]] == ["(none)", "red", "green"]
    with serving(file, tmp_path) as (client, _):
        assert client.post("/predict?threshold=0.97", content=yellow.read_bytes()).json()[
            "labels"
        ] == ["red"]


@pytest.mark.parametrize("truth", ["none", "folders", "sets"])
def test_a_lost_second_label_is_over_the_budget(truth):
    first = np.arange(300) % 3
    reference = 0.99 * np.eye(3)[first] + 0.9 * np.eye(3)[(first + 1) % 3]
    labels, present = None if truth == "none" else first, reference > 0 if truth == "sets" else None
    running = RunningComparison("multi-label", labels, present=present)
    running.add(
        reference, np.where((reference == 0.9) & (np.arange(300) < 30)[:, None], 0.4, reference)
    )
    found = running.result()
    assert found.agreement == 90 and found.drop.points == pytest.approx(
        10 if truth == "sets" else 8
    )
    assert Budget().judge(found, "int8").verdict == "over"
