from collections import namedtuple

import numpy as np
import pytest
import torch
from torch import nn

import edgecnn
from edgecnn import ModelError, Predictor
from edgecnn.networks.load import load_network
from tests.helpers import RGB, photo, small_cnn

DESCRIBED = {**RGB, "labels": "a,b,c"}
Heads = namedtuple("Heads", ["aux_logits", "logits"])
PIXELS = np.asarray(photo(32, 32))[None]
LOGITS = load_network(small_cnn(), None, DESCRIBED).run(PIXELS)


class Ending(nn.Module):
    def __init__(self, end):
        super().__init__()
        self.net, self.end = small_cnn(), end

    def forward(self, x):
        return self.end(self.net(x))


@pytest.mark.parametrize(
    ("end", "output"),
    [
        (lambda y: (y.repeat(1, 2), y), None),
        (lambda y: (y.argmax(1), y), None),
        (lambda y: [y.softmax(1), y], None),
        (lambda y: {"loss": None, "out": {"scores": y}}, None),
        (lambda y: Heads(-y, y), None),
        (lambda y: (-y, y), "1"),
        (lambda y: {"shape": -y, "colour": y}, "colour:logits"),
    ],
)
def test_the_scores_among_several_outputs(end, output):
    module = Ending(end)
    network = load_network(module, None, {**DESCRIBED, "output": output})
    np.testing.assert_array_equal(network.run(PIXELS), LOGITS)
    assert not isinstance(module(torch.zeros(1, 3, 32, 32)), torch.Tensor)


def test_a_chosen_output_is_exported_and_validated(tmp_path):
    module = Ending(lambda y: {"shape": -y, "colour": y})
    with pytest.raises(ModelError, match=r"--output.*shape \[3 values.*colour \[3 values"):
        edgecnn.export(module, out=tmp_path, **DESCRIBED)
    file = edgecnn.export(module, out=tmp_path, output="colour", **DESCRIBED).fastest
    np.testing.assert_allclose(Predictor(file).run(PIXELS), LOGITS, atol=1e-5)
    assert edgecnn.validate(file, against=module).passed


@pytest.mark.parametrize(
    ("end", "stated", "kind"),
    [
        (lambda y: y.log_softmax(1), None, "logits"),
        (lambda y: y.relu(), None, "logits"),
        (lambda y: y.log_softmax(1).exp(), None, "probabilities"),
        (lambda y: (y.softmax(1) + (2 * y).softmax(1)) / 2, None, "probabilities"),
        (lambda y: 100 * y.softmax(1), None, "probabilities"),
        (lambda y: y.sigmoid()[..., None], None, "multi-label"),
        (lambda y: 1 / (1 + (-y).exp()), "sigmoid", "multi-label"),
        (lambda y: y, "multi-label-logits", "multi-label-logits"),
    ],
)
def test_kinds_of_scores(end, stated, kind):
    assert load_network(Ending(end), None, {**DESCRIBED, "output": stated}).card.output == kind


@pytest.mark.parametrize(
    ("end", "stated", "cause"),
    [
        (lambda y: 1 / (1 + (-y).exp()), None, "--output sigmoid or --output logits"),
        (lambda y: y, "sigmoid", "--output multi-label-logits"),
        (lambda y: y.softmax(1), "logits", "from a softmax"),
        (lambda y: y, "tanh", "--output takes"),
        (lambda y: y.argmax(1), None, "must return floats"),
    ],
)
def test_unclear_or_contradicted_scores(end, stated, cause):
    with pytest.raises(ModelError, match=cause):
        load_network(Ending(end), None, {**DESCRIBED, "output": stated})


def test_faults_lead_to_their_lines(tmp_path):
    def noisy(y):
        return nn.functional.dropout(y, 0.5)

    def branching(y):
        return y if y.max() > 2 else -y

    for end, cause in ((noisy, "differently each time.*dropout"), (branching, "depends on")):
        line = end.__code__.co_firstlineno + 1
        with pytest.raises(ModelError, match=rf"{cause}.*test_outputs\.py, line {line}, "):
            edgecnn.export(Ending(end), out=tmp_path, **DESCRIBED)
