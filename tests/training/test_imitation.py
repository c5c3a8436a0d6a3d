"""The parts that students are taught with."""

from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from edgecnn.compress.students import Design, new_student
from edgecnn.data.split import favouring_rare
from edgecnn.networks.pretrained import MEAN, STD
from edgecnn.runtime.card import Card, Preprocessing
from edgecnn.training.adapted_norm import adapt_norms
from edgecnn.training.depthwise import fixed_depthwise
from edgecnn.training.examples import normalized
from edgecnn.training.probe import fit_softmax, out_of_fold
from edgecnn.training.variations import varied
from edgecnn.training.views import STRIDE
from tests.helpers import photo, small_cnn


@given(st.sampled_from([3, 5]), st.integers(1, 2), st.integers(1, 9), st.integers(1, 9))
def test_a_fixed_depthwise_layer_passes_on_the_true_gradient(kernel, stride, height, width):
    torch.manual_seed(0)
    layer = nn.Conv2d(4, 4, kernel, stride, kernel // 2, groups=4, bias=False)
    x = torch.randn(2, 4, height, width, requires_grad=True)
    expected = torch.autograd.grad(layer(x).square().sum(), x)
    with fixed_depthwise(layer):
        found = torch.autograd.grad(layer(x).square().sum(), x)
    torch.testing.assert_close(found, expected)


def test_adapted_norms_give_the_same_answers_in_training():
    module, images = small_cnn()[:-2].eval(), 2 + 0.3 * torch.randn(8, 3, 16, 16)
    before = module(images)
    adapt_norms(module, images)
    torch.testing.assert_close(module(images), before)
    torch.testing.assert_close(module.train()(images), before)


@given(st.integers(0, 1000), st.integers(2, 6), st.integers(2, 6))
def test_tokens_follow_their_cells_through_every_variation(seed, rows, columns):
    tokens = torch.rand(14, rows, columns, 1, generator=torch.Generator().manual_seed(seed))
    tokens = torch.cat([tokens, torch.eye(14)[:, None, None].expand(-1, rows, columns, -1)], 3)
    pixels = 200 * tokens[..., :1].repeat_interleave(STRIDE, 1).repeat_interleave(STRIDE, 2)
    with mock.patch("edgecnn.training.variations._recolour"):
        batch = varied(pixels, tokens, 2, np.random.default_rng(seed))
    cells = batch.pixels.view(8, rows, STRIDE, columns, STRIDE).mean((2, 4))
    torch.testing.assert_close(cells, 200 * batch.tokens[..., 0])
    # Where a patch covers parts of a mosaic, the shares are only near those that it shows.
    shown = batch.tokens[..., 1:].mean((1, 2))
    torch.testing.assert_close(shown[3:], batch.shares[3:])
    assert not batch.is_natural[[0, 1, 6, 7]].any() and batch.is_natural[3:6].all()


def test_a_wrong_label_shows_only_out_of_fold():
    torch.manual_seed(0)
    classes = torch.arange(60) % 3
    features = torch.randn(3, 400)[classes] + 2 * torch.randn(60, 400)
    classes[7] = 0
    problem = features, nn.functional.one_hot(classes).float(), torch.full((60,), 20.0)
    assert fit_softmax(*problem)(features)[7].argmax() == 0
    assert (out_of_fold(*problem).argmax(1) != classes).nonzero().tolist() == [[7]]


def test_a_rare_class_loses_no_picture_to_a_limit():
    labels = np.repeat([0, 1, 2], [20_000, 20, 500])
    assert np.bincount(labels[favouring_rare(labels)[:620]]).tolist() == [300, 20, 300]


@pytest.mark.usefixtures("offline")
@pytest.mark.parametrize(
    "rule",
    [
        Preprocessing(64, 64, (0.4, 0.5, 0.6), (0.5, 0.1, 0.3), bgr=True),
        Preprocessing(64, 64, (0, 0, 0), (1 / 255,) * 3),
        Preprocessing(64, 64, (0.1,), (0.3,)),
    ],
)
def test_a_student_reads_any_normalization_as_its_own(rule):
    picture = photo(64, 64).convert("L" if rule.channels == 1 else "RGB")

    def first_map(rule, picture):
        student = new_student(Design(64), Card(("a", "b"), rule))
        pixels = torch.tensor(np.atleast_3d(picture))[None]
        return student.bn1(student.conv_stem(normalized(pixels, rule)))[..., 1:, 1:]  # unpadded

    expected = first_map(Preprocessing(64, 64, MEAN, STD), picture.convert("RGB"))
    torch.testing.assert_close(first_map(rule, picture), expected, atol=1e-4, rtol=1e-4)
