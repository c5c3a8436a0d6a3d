import shutil
import zipfile

import pytest

from edgecnn import DataError
from edgecnn.data import archives
from edgecnn.data.classes import class_names
from edgecnn.data.load import load_data

PETS = {"train": ("cat", "dog"), "test": ("cat", "dog")}


def made(root, folders):
    """An image in each of these folders, where * stands for both cat and dog."""
    for folder in folders.split():
        for name in ("cat", "dog"):
            (root / folder.replace("*", name)).mkdir(parents=True, exist_ok=True)
            (root / folder.replace("*", name) / "1.jpg").touch()
    return root


def classes(source):
    return {role: one.classes for role, one in load_data(source).by_role().items()}


def test_folders_pass_over_stray_files(colours, tmp_path):
    for split in ("Train", "valid"):
        shutil.copytree(colours, tmp_path / split)
    for stray in (
        ".DS_Store",
        "red/._x.jpg",
        "red/Thumbs.db",
        ".ipynb_checkpoints/x.png",
        "__MACOSX/x.png",
    ):
        (tmp_path / "Train" / stray).parent.mkdir(exist_ok=True)
        (tmp_path / "Train" / stray).touch()
    splits = load_data(tmp_path)
    assert (len(splits.train), len(splits.val), splits.test) == (60, 60, None)
    assert splits.train.classes == ("blue", "green", "red")
    assert load_data(colours / "red").train.labels is None


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ("training_set/* test_set/*", PETS),
        ("TrainData/* TESTING/*", PETS),
        ("archive/data/train/* archive/data/test/*", PETS),
        ("seg_train/seg_train/* seg_test/seg_test/* seg_pred/seg_pred", PETS),
        ("training_set/* test_set/* single_prediction", PETS),
        ("train/* holdout/*", PETS),
        ("*/train */test", PETS),
        ("train/* test1", {"train": ("cat", "dog"), "test": ()}),
        ("train test", {"train": (), "test": ()}),
        ("photos/*", {"train": ("cat", "dog")}),
        ("cat", {"train": ("cat",)}),
        ("bus train", {"train": ("bus", "train")}),
        ("test_tube train_station", {"train": ("test_tube", "train_station")}),
        ("bus/city train/steam", {"train": ("bus", "train")}),
        ("train/bus train/train val/train", {"train": ("bus", "train"), "val": ("train",)}),
    ],
)
def test_splits_and_classes(tmp_path, folders, expected):
    assert classes(made(tmp_path, folders)) == expected


@pytest.mark.parametrize("folders", ["train/* train2/*", "train/* a/* b/*", "set1/* set2/*"])
def test_folders_that_could_be_either(tmp_path, folders):
    with pytest.raises(DataError, match="splits"):
        class_names(load_data(made(tmp_path, folders)).train)


def test_roboflows_tables(tmp_path):
    for split in ("train", "valid"):
        (made(tmp_path, split) / split / "2.jpg").touch()
        (tmp_path / split / "_classes.csv").write_text(
            "filename, cat, dog\n2.jpg, 1, 0\n1.jpg, 0, 1"
        )
    (tmp_path / "README.roboflow.txt").touch()
    found = load_data(tmp_path).val
    assert [
        (x[-5:], found.classes[y]) for x, y in zip(found.images, found.labels, strict=True)
    ] == [
        ("2.jpg", "cat"),
        ("1.jpg", "dog"),
    ]


def test_a_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "Pets.ZIP", "w") as archive:
        for name in ("pets/train/cat/1.jpg", "pets\\train\\dog\\1.jpg", "__MACOSX/pets/._1.jpg"):
            archive.writestr(name, "x")
        archive.writestr("../outside.txt", "x")
    found = load_data(tmp_path / "Pets.ZIP").train
    assert (found.classes, found.name) == (("cat", "dog"), str(tmp_path / "Pets.ZIP/pets/train"))
    assert (archives.unpacked(tmp_path / "Pets.ZIP") / "outside.txt").exists()


def test_a_zip_from_macos(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "drinks.zip", "w") as archive:
        for name in ("cafXX/1.jpg", "thé/1.jpg"):
            archive.writestr(name, "x")
    path.write_bytes(path.read_bytes().replace(b"cafXX", "café".encode()))
    assert classes(path) == {"train": ("café", "thé")}


def test_a_zip_that_is_damaged_or_too_large(tmp_path, monkeypatch):
    path = shutil.make_archive(tmp_path / "pets", "zip", made(tmp_path / "in", "*"))
    monkeypatch.setattr(archives, "MAX_FILES", 1)
    with pytest.raises(DataError, match="limit"):
        load_data(path)
    (tmp_path / "pets.zip").write_text("no archive")
    with pytest.raises(DataError, match="cannot unpack"):
        load_data(path)
