import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgecnn import DataError, Preprocessing
from edgecnn.data.classes import class_names, match_classes
from edgecnn.data.dataset import Dataset, from_names
from edgecnn.data.load import load_data
from edgecnn.data.roles import assign_roles
from edgecnn.data.split import hold_out
from edgecnn.runtime.card import Card

CARD = Card(("red", "green", "blue"), Preprocessing(8, 8, (0,), (1,)))
NONE = np.empty(0, np.uint32)


def named(*names):
    return from_names("set", np.array(names, object), names)


def test_classes_match_by_name_id_or_index():
    labels, ids = ["zebra", "Big cat", "ant"], ["n3", "n2", "n1"]
    assert match_classes(named("ant", "big_CAT", "n3", "1"), labels, ids).labels.tolist() == [
        2,
        1,
        0,
        1,
    ]
    assert match_classes(named("7", "3"), ["3", "7"]).labels.tolist() == [1, 0]
    assert class_names(named("c10", "C2", "c2")) == ("C2", "c10")


@pytest.mark.parametrize(
    ("dataset", "labels", "cause"),
    [
        (named("ant", "yak"), ["ant", "bee"], "no class 'yak'"),
        (named("0"), ["1", "2"], "no class '0'"),
        (named("crane"), ["crane", "crane"], "several classes"),
        (Dataset("set", np.zeros(1), np.array([2])), ["ant", "bee"], "no class '2'"),
    ],
)
def test_unknown_classes_are_named(dataset, labels, cause):
    with pytest.raises(DataError, match=cause):
        match_classes(dataset, labels)


@given(st.lists(st.integers(1, 40), min_size=2, max_size=5), st.integers(0, 99))
def test_splits_are_disjoint_and_stratified(counts, seed):
    labels = np.repeat(range(len(counts)), counts)
    whole = Dataset("set", np.arange(len(labels)), labels)
    rest, apart = hold_out(whole, len(labels) // 4, seed)
    assert sorted([*rest.images, *apart.images]) == list(whole.images)
    assert np.abs(np.bincount(apart.labels, minlength=len(counts)) - np.array(counts) / 4).max() < 3
    assert len(set(hold_out(whole, len(labels), seed, keep_classes=True)[0].labels)) == len(counts)


def test_no_image_both_fits_and_judges(colours):
    for val in (None, colours / "red"):
        roles = assign_roles(colours, val, CARD, NONE, 100, 100)
        assert len(roles.fit) + len(roles.judge) == 60
        assert not set(roles.fit.images) & set(roles.judge.images)
    with pytest.raises(DataError, match="too few"):
        assign_roles(colours, colours, CARD, NONE, 100, 100)


def test_images_that_trained_the_model_do_not_judge_it(colours):
    whole = load_data(colours).train
    roles = assign_roles(colours, None, CARD, whole.hashes()[:50], 100, 100)
    assert (list(roles.judge.images), roles.seen) == (list(whole.images[50:]), False)
    assert assign_roles(colours, None, CARD, whole.hashes(), 100, 100).seen
