import shutil
import sys
from importlib import import_module
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image

import edgecnn
from edgecnn import Predictor
from edgecnn.compress import student_trainer
from edgecnn.compress.students import Design
from edgecnn.data.load import load_data
from edgecnn.data.survey import survey
from edgecnn.evaluate.budget import Budget
from edgecnn.search.labelled import labelled_card, labelled_roles
from edgecnn.search.students import StudentSearch
from edgecnn.training.views import ViewBank
from tests.helpers import cli, free_port, provided, refused, run


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def work_as_time(monkeypatch):
    """A clock that moves by a second for each part that the teacher sees, and for each step."""
    clock = SimpleNamespace(now=0.0)

    def ticking(function):
        def call(*arguments):
            clock.now += 1
            return function(*arguments)

        return call

    monkeypatch.setattr(ViewBank, "add", ticking(ViewBank.add))
    monkeypatch.setattr(student_trainer, "varied", ticking(student_trainer.varied))
    timed = "api.fit api.optimize search.students search.takeover compress.student_trainer"
    for name in (*timed.split(), "training.loop"):
        monkeypatch.setattr(import_module(f"edgecnn.{name}"), "monotonic", lambda: clock.now)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def linked(source, folder, count):
    """The first pictures of each class."""
    for kind in sorted(source.iterdir()):
        (folder / kind.name).mkdir(parents=True)
        for path in sorted(kind.iterdir())[:count]:
            (folder / kind.name / path.name).symlink_to(path)
    return folder


@pytest.mark.usefixtures("offline", "work_as_time")
def test_a_folder_becomes_a_file_and_a_checkpoint(colours, tmp_path):
    data = shutil.copytree(colours, tmp_path / "data")
    wrong = [(data / "red" / f"{n}.png").rename(data / "blue" / f"wrong{n}.png") for n in (3, 4)]
    command = "fit", data, "--out=my net.onnx", "--time=60s", "--max-size=750KB"
    done = cli(*command)
    assert done.code == 0 and "(95% interval " in done.out, done.out + done.err
    assert "Next: edgecnn predict 'my net.onnx'" in done.out
    suspects = [line.split()[:3] for line in done.out.splitlines() if ".png" in line]
    assert sorted(suspects) == [[str(path), "blue", "red"] for path in wrong]
    assert names(tmp_path) == ["data", "my net.onnx", "my net.safetensors"]
    assert (tmp_path / "my net.onnx").stat().st_size <= 750_000
    pictures = sorted(colours.glob("*/*"))
    results = Predictor("my net.onnx").predict_batch(pictures)
    assert [result.label for result in results] == [path.parent.name for path in pictures]
    assert np.mean([result.known for result in results]) > 0.8
    checked = edgecnn.validate("my net.onnx", data=data)
    assert checked.comparisons[7].agreement == 100 and checked.images == 6  # the others taught it
    assert "--force" in refused(*command)


def test_with_no_network_it_says_which_files_to_fetch(colours, tmp_path, monkeypatch):
    def unreachable(*arguments):
        raise OSError("no route")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", unreachable)
    monkeypatch.setenv("EDGECNN_CACHE", str(tmp_path / "cache"))
    message = refused("fit", colours, "--out=net.onnx")
    assert message.count("/resolve/main/model.safetensors as " + str(tmp_path / "cache")) == 2
    assert names(tmp_path) == []


@pytest.mark.parametrize(
    ("chosen", "picture_side", "milliseconds", "side"),
    [(192, 500, 2, 256), (192, 500, 1.7, 192), (192, 150, 2, 192), (160, 500, 9, 160)],
    ids=["room", "too slow", "no detail", "not the best"],
)
def test_a_larger_input_needs_time_to_spare_and_detail(chosen, picture_side, milliseconds, side):
    search = SimpleNamespace(
        designs=[Design(192), Design(160)],
        _drafts={Design(chosen): (2_700_000, 1.0)},
        _trainer=SimpleNamespace(material=SimpleNamespace(picture_side=picture_side)),
    )
    limits = Budget(max_latency_ms=milliseconds)
    assert StudentSearch.enlarged(search, Design(chosen), limits) == Design(side)


def test_data_that_cannot_be_learnt_from_is_refused(colours, tmp_path):
    assert "labels" in refused("fit", colours / "red", "--out=net.onnx")
    assert "16 to learn from" in refused(
        "fit", linked(colours, tmp_path / "few", 4), "--out=a.onnx"
    )
    assert ".onnx" in refused("fit", colours, "--out=net.pt")
    assert "unit" in refused("fit", colours, "--out=net.onnx", "--time=15")
    assert names(tmp_path) == ["few"]


def test_grey_pictures_make_a_grey_model_unless_one_class_has_colour(colours, tmp_path):
    def channels():
        pool = load_data(tmp_path).first("train")
        return labelled_card(pool, survey(pool), None, None).preprocessing.channels

    for path in colours.glob("*/*"):
        (tmp_path / path.parent.name).mkdir(exist_ok=True)
        grey = Image.open(path).convert("L").convert("RGB")
        grey.save(tmp_path / path.parent.name / f"{path.stem}.jpg")
    assert channels() == 1
    (tmp_path / "rare").mkdir()
    shutil.copy(path, tmp_path / "rare")
    assert channels() == 3


def test_a_picture_that_measures_does_not_teach_even_without_its_label(colours):
    data = load_data(colours)
    pictures = survey(data.train)
    card = labelled_card(data.train, pictures, None, None)
    found = labelled_roles(data, None, data, card, pictures, 2000, 0)
    assert set(found.unlabelled.images) == set(found.roles.training.images)
    assert len(found.roles.validation) == 6 and found.unlabelled.labels is None


@pytest.mark.heavy
@pytest.mark.usefixtures("work_as_time")
def test_real_photos_through_an_interruption(tmp_path, monkeypatch):
    data = provided("DATA")
    few = linked(data / "flowers" / "train", tmp_path / "few", 40)
    val = linked(data / "flowers" / "val", tmp_path / "val", 20)
    options = {"out": "net.onnx", "val": val, "time": 110}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(StudentSearch, "long_try", mock.Mock(side_effect=KeyboardInterrupt))
        edgecnn.fit(few, **options)
    assert Predictor("net.onnx").self_check().passed
    assert "--resume" in refused("fit", few, "--out=net.onnx")
    result = edgecnn.fit(few, resume=True, **options)
    assert result.accuracy > 80 and result.low < result.accuracy < result.high
    assert result.steps > 30 and result.bytes < 3e6 and result.agreement > 96
    foreign = Predictor(result.file).predict_batch(
        sorted((data / "trash" / "train").glob("*/*"))[::8]
    )
    assert np.mean([one.known for one in foreign]) < 0.15
    options = {"against": result.checkpoint, "data": val}
    assert edgecnn.validate(result.file, max_drop=10, provider="openvino", **options).passed


@pytest.mark.heavy
@pytest.mark.usefixtures("offline")
def test_two_processes_make_one_file(colours, tmp_path):
    launcher = sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"
    address = "--master-addr=127.0.0.1", f"--master-port={free_port()}"
    said = run(*launcher, *address, "-m", "edgecnn", "fit", colours, "--out=net.onnx", "--time=20s")
    assert said.count("Accuracy: ") == 1 and names(tmp_path) == ["net.onnx", "net.safetensors"]


@pytest.mark.heavy
@pytest.mark.usefixtures("work_as_time")
def test_a_student_takes_over_from_a_foreign_file_with_one_sigmoid(colours, tmp_path):
    torch.manual_seed(0)
    wide = torch.nn.Sequential(
        torch.nn.Conv2d(3, 256, 3), torch.nn.ReLU(), torch.nn.Conv2d(256, 512, 3)
    )

    class IsRed(torch.nn.Module):
        def forward(self, x):
            redness = 20 * (x[:, :1] - x[:, 1:].amax(1, True)).mean((2, 3))
            return (redness + 1e-3 * self.wide(x).mean((2, 3))[:, :1]).sigmoid()

    module = IsRed()
    module.wide = wide
    torch.onnx.export(
        module.eval(), (torch.rand(1, 3, 48, 48),), "theirs.onnx", external_data=False
    )
    described = {"labels": "other,red", "mean": [0] * 3, "std": [1] * 3}
    for path in colours.glob("*/*"):
        (tmp_path / "photos").mkdir(exist_ok=True)
        shutil.copy(path, tmp_path / "photos" / f"{path.parent.name}{path.name}")
    result = edgecnn.optimize("theirs.onnx", data="photos", out="net.onnx", time=70, **described)
    assert result.best.kind == "student" and result.best.comparison.agreement == 100
    assert any("another architecture" in note for note in result.notes)
    assert Predictor("net.onnx").predict(colours / "red" / "0.png").label == "red"
    checked = edgecnn.validate("net.onnx", against="theirs.onnx", data="photos", max_drop=10)
    assert checked.passed
