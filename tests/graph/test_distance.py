import numpy as np
import onnx_ir as ir
import pytest
from hypothesis import given, settings

from edgecnn import DataError
from edgecnn.graph.distance import add_distance, add_features, fit_distribution
from edgecnn.graph.taps import tap
from edgecnn.runtime.session import cpu_session
from tests.quantize.networks import Network, blocks


def distances(proto, pixels):
    return cpu_session(proto.SerializeToString(), 1).run(["distance"], {"image": pixels})[0]


@settings(max_examples=8)
@given(blocks)
def test_the_distance_is_mahalanobis_and_leaves_the_logits_alone(blocks):
    network = Network(blocks)
    before, features = network.outputs(), add_features(network.model.graph)
    [[rows]] = tap(network.model, [features], network.card, [network.images])
    known = fit_distribution(rows[:64])
    add_distance(network.model.graph, features, known)
    np.testing.assert_allclose(network.outputs(), before, rtol=1e-4, atol=1e-5)
    standard = (rows / np.linalg.norm(rows, axis=1, keepdims=True) - known.mean) / known.spread
    precision = np.eye(rows.shape[1]) - known.directions @ known.directions.T
    expected = np.einsum("ij,jk,ik->i", standard, precision, standard)
    found = distances(ir.to_proto(network.model), network.images)
    np.testing.assert_allclose(found, expected, rtol=0.02, atol=0.02)
    for provider in ("cpu", "openvino"):
        int8 = network.file(provider)
        assert [output.name for output in int8.graph.output] == ["logits", "distance"]
        assert np.median(distances(int8, network.images)) < 4 * np.median(expected)


def test_a_change_that_the_pictures_often_make_counts_for_little():
    random = np.random.default_rng(0)
    usual, odd = np.linalg.qr(random.normal(size=(64, 2)))[0].T
    known = fit_distribution(
        5 + random.normal(size=(300, 1)) * usual + random.normal(0, 0.02, (300, 64))
    )

    def distance(row):
        standard = (row / np.linalg.norm(row) - known.mean) / known.spread
        return standard @ standard - np.square(standard @ known.directions).sum()

    assert distance(5 + odd) > 50 * distance(5 + usual)


@pytest.mark.parametrize("pictures", [16, 40, 400])
def test_no_picture_can_be_read_back_even_an_odd_one_with_many_copies(pictures):
    random = np.random.default_rng(0)
    rows = np.abs(random.normal(size=(pictures, 8)) @ random.normal(size=(8, 512)))
    rows[0] = 100 * (random.random(512) < 0.02)
    known = fit_distribution(np.concatenate([rows, rows[:1].repeat(50, 0)]))
    odd = (rows[0] / np.linalg.norm(rows[0]) - known.mean) / known.spread
    assert np.abs(np.corrcoef(odd, known.directions.T)[0, 1:]).max() < 0.9
    assert np.corrcoef(known.mean, rows)[0, 1:].max() < 0.9


def test_too_few_pictures_are_refused():
    with pytest.raises(DataError, match="16 different ones"):
        fit_distribution(np.eye(15).repeat(4, 0))
