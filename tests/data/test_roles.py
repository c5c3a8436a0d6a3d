import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from edgecnn import DataError, Preprocessing
from edgecnn.data.dataset import Dataset, Splits
from edgecnn.data.hashes import TrainingImages, stored_hashes
from edgecnn.data.load import load_data
from edgecnn.data.roles import Quota, assign_roles, reporting_images
from edgecnn.data.split import hold_out
from edgecnn.runtime.card import Card

CARD = Card(("red", "green", "blue"), Preprocessing(8, 8, (0,), (1,)))
NONE, EXPORT, TRAIN = TrainingImages(), Quota(0.5, 100, 100), Quota(0.1, 100, learns_labels=True)


def numbered(numbers, labels=None):
    """Each picture is its own number."""
    return Dataset("set", np.array(numbers, np.uint8).reshape(-1, 1, 1, 1), labels)


def numbers(dataset):
    return sorted(dataset.images.ravel().tolist()) if dataset else []


def roles_of(train, val=None, test=None, *, given=None, trained_on=NONE, quota=EXPORT):
    splits = Splits(
        *(x if isinstance(x, Dataset | None) else numbered(x) for x in (train, val, test))
    )
    return assign_roles(splits, given, CARD, trained_on, quota)


@given(st.lists(st.integers(1, 40), min_size=2, max_size=5), st.integers(0, 99))
def test_a_held_out_part_is_stratified(counts, seed):
    labels = np.repeat(range(len(counts)), counts)
    apart = labels[hold_out(labels, len(labels) // 4, seed)]
    assert np.abs(np.bincount(apart, minlength=len(counts)) - np.array(counts) / 4).max() < 4


SOME = st.lists(st.integers(0, 60), min_size=1, max_size=40)


@given(SOME, st.none() | SOME, st.none() | SOME, st.sampled_from([EXPORT, TRAIN]))
def test_a_picture_has_one_role_and_counts_once(train, val, test, quota):
    train, val = [*train, 100, 101, 102], val and [*val, 103]
    roles = roles_of(train, val, test, quota=quota)
    training, validation, tested = map(numbers, (roles.training, roles.validation, roles.test))
    assert tested == sorted(set(test or ())) and validation == sorted(set(validation))
    assert training and validation and not set(training) & set(validation)
    assert not {*training, *validation} & set(tested)
    everything = [*train, *(val or ()), *(test or ())]
    copies = len(everything) - len(set(everything))
    assert any(f"Copies of other images: {copies} of" in x for x in roles.notes) == (copies > 0)


def test_val_never_takes_a_test_split_that_it_need_not():
    splits = Splits(numbered(range(40)), None, numbered(range(40, 60)))
    roles = assign_roles(splits, splits, CARD, NONE, EXPORT)
    assert numbers(roles.test) == list(range(40, 60))
    assert (len(roles.training), len(roles.validation), max(numbers(roles.validation)) < 40) == (
        20,
        20,
        True,
    )
    roles = assign_roles(splits, Splits(splits.test), CARD, NONE, EXPORT)
    assert roles.test is None and any("choose instead" in note for note in roles.notes)


def test_too_few_distinct_images():
    with pytest.raises(DataError, match="too few"):
        roles_of([7] * 50)


@given(st.lists(st.integers(1, 60), min_size=3, max_size=3))
def test_every_class_is_validated_or_named(counts):
    labels = np.repeat(range(3), [counts[0] + 1, *counts[1:]])
    roles = roles_of(numbered(range(len(labels)), labels), quota=TRAIN)
    assert set(roles.training.labels) == {0, 1, 2}
    for index, name in enumerate(CARD.labels):
        is_rare = np.count_nonzero(labels == index) == 1
        assert (index not in roles.validation.labels) == is_rare
        assert any("too rare" in note and name in note for note in roles.notes) == is_rare


def memories(dataset):
    """As checkpoints store them now, and as the first release did."""
    checksums = np.array([zlib.crc32(image.tobytes()) for image in dataset.images], np.uint32)
    return TrainingImages(stored_hashes(dataset)), TrainingImages(checksums=checksums)


@pytest.mark.parametrize("trained_on", memories(numbered(range(50))))
def test_images_that_trained_the_model_do_not_judge_it(trained_on):
    roles = roles_of(range(60), trained_on=trained_on)
    assert (numbers(roles.validation), roles.validation.seen) == (list(range(50, 60)), False)
    assert roles_of(range(50), trained_on=trained_on).validation.seen
    found, [note] = reporting_images(Splits(numbered(range(60))), CARD, trained_on)
    assert numbers(found) == list(range(50, 60)) and "Left out 50" in note


@pytest.mark.parametrize("trained_on", memories(numbered([5])))
def test_one_known_image_does_not_shrink_calibration(trained_on):
    roles = roles_of(range(60), trained_on=trained_on)
    assert (len(roles.training), len(roles.validation), 5 in numbers(roles.training)) == (
        30,
        30,
        True,
    )


def test_pictures_with_one_checksum_are_told_apart():
    pair = np.array([list(b"plumless"), list(b"buckeroo")], np.uint8).reshape(2, 2, 4, 1)
    assert zlib.crc32(pair[0]) == zlib.crc32(pair[1])
    trained_on = TrainingImages(stored_hashes(Dataset("one", pair[:1])))
    assert trained_on.among(Dataset("both", pair)).tolist() == [True, False]


def test_a_training_image_is_known_in_another_format(colours, tmp_path):
    roles = assign_roles(load_data(colours), None, CARD, NONE, TRAIN)
    for number, path in enumerate(colours.rglob("*.png")):
        Image.open(path).save(tmp_path / f"{number}.bmp")
    found, _ = reporting_images(load_data(tmp_path), CARD, TrainingImages(roles.training_hashes))
    assert len(found) == len(roles.validation) == 6
