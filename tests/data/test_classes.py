import numpy as np
import pytest

from edgecnn import DataError, Preprocessing
from edgecnn.data.classes import class_names, match_classes
from edgecnn.data.dataset import from_names, from_sets
from edgecnn.runtime.card import Card

RULE = Preprocessing(8, 8, (0,), (1,))


def named(names):
    return from_names("set", np.array(names.split(), object), names.split())


def card(labels, **fields):
    return Card(labels.split(), RULE, **fields)


@pytest.mark.parametrize(
    ("names", "labels", "indices"),
    [
        ("ant big_CAT n3 1", "zebra Big-cat ant", [2, 1, 0, 1]),
        ("7 3", "3 7 9", [1, 0]),
        ("20 100 50", "100 20 50", [1, 0, 2]),
        ("2 0", "100 20 50", [2, 0]),
        ("0 1 2", "1 2 3", [0, 1, 2]),
        ("1 2", "1 2 3", [0, 1]),
        ("01 002", "1 2 3", [0, 1]),
        ("a A- A", "A A- a", [2, 1, 0]),
        ("1 -1 0", "-1 0 1", [2, 0, 1]),
    ],
)
def test_classes_match_by_name_id_or_index(names, labels, indices):
    model = card(labels, wordnet_ids=("n3", "n2", "n1"))
    assert match_classes(named(names), model).labels.tolist() == indices


def test_numbers_mean_the_same_in_every_split():
    found = match_classes(named("1 2"), card("1 2 3"), [named("0 1 2")])
    assert found.labels.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("names", "labels", "cause"),
    [
        ("ant yak", "ant bee", "no class 'yak'"),
        ("0 1", "1 2 5", "no class '0'"),
        ("2", "ant bee", "no class '2'"),
        ("crane", "crane crane", "several classes"),
        ("A-", "A B", "no class 'A-'"),
        ("-1", "1 2", "no class '-1'"),
        ("A a", "A B", "no class 'a'.*also has 'A'"),
    ],
)
def test_unknown_classes_are_named(names, labels, cause):
    with pytest.raises(DataError, match=cause):
        match_classes(named(names), card(labels))


@pytest.mark.parametrize("names", ["C2 c2 c10", "A a A- B", "-2 -1 1", "20 50 100", "2021 2022"])
def test_a_new_model_gets_every_class_in_natural_order(names):
    assert class_names(named(" ".join(names.split()[::-1]))) == tuple(names.split())


def test_several_labels_an_image():
    dataset = from_sets("set", np.arange(2), np.array([[1, 1], [0, 1]], bool), ["b", "a"])
    found = match_classes(dataset, card("a b c", output="multi-label"))
    assert found.present.tolist() == [[1, 1, 0], [1, 0, 0]]
    with pytest.raises(DataError, match="1 images have several labels"):
        match_classes(dataset, card("a b c"))
