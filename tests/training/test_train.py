import sys

import numpy as np
import pytest
import torch
from PIL import Image

import edgecnn
from edgecnn import CheckError, InputError
from edgecnn.networks.load import load_network
from edgecnn.networks.weights import read_weights
from edgecnn.support import zoo
from edgecnn.training.augment import augment
from edgecnn.training.examples import Examples
from edgecnn.training.hyperparameters import Hyperparameters, make_hyperparameters
from edgecnn.training.processes import Processes
from edgecnn.training.state import Progress, StateFile
from edgecnn.training.transfer import fit_head
from models import vgg
from tests.helpers import cli, free_port, run, small_cnn

NET = """
from tests.helpers import RGB as PREPROCESSING, small_cnn
def net(classes):
    return small_cnn(classes)
"""
WORKER = """
import gc, pathlib, runpy
gc.disable()  # so that no lucky collection frees the group
try:
    runpy.run_module("edgecnn", run_name="__main__")
finally:
    print("Threads left:", [f.read_text() for f in pathlib.Path("/proc/self/task").glob("*/comm")])
"""


@pytest.fixture(scope="module")
def data(tmp_path_factory, digits):
    path = tmp_path_factory.mktemp("data") / "digits.npz"
    np.savez(path, x=digits[0], y=digits[1])
    return path


def trained(data, out, **options):
    edgecnn.train(
        "lenet5", data=data, out=out, device="cpu", **{"epochs": 3, "force": True, **options}
    )
    return load_network(out, None, {}).card.source.sha256


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, []) for name in zoo.FACTORIES),
        ("lenet5", ["--option=activation=sigmoid", "--option=pooling=max", "--optimizer=sgd"]),
        (
            "lenet5",
            ["--option=activation=leaky-relu", "--rotation=10", "--zoom=0.1", "--dropout=0.1"],
        ),
    ],
)
def test_every_zoo_model_from_training_to_validation(name, options, data, colours, tmp_path):
    large = name.startswith("vgg")
    settings = (
        ["--mode=scratch", "--size=32", "--epochs=1", "--lr=1e-5"] if large else ["--epochs=6"]
    )
    images, checkpoint = colours if large else data, tmp_path / "net.safetensors"
    done = cli("train", name, "--data", images, "--out", checkpoint, "--json", *settings, *options)
    assert done.code == 0, done.err
    assert large or done.json()["val_accuracy"] > 70
    assert Image.open(done.json()["picture"]).width > 1000
    # One epoch leaves VGG at chance, where labels could show nothing.
    common = "--data", colours / "red" if large else data, "--json"
    exported = cli("export", checkpoint, "--out", tmp_path, "--max-drop=3", *common)
    assert exported.code == 0, exported.err
    fp32, int8 = (
        cli("validate", tmp_path / f"net.{x}.onnx", "--against", checkpoint, *common).json()
        for x in ("fp32", "int8")
    )
    assert fp32["passed"] and not int8["failures"]
    assert int8["comparisons"]["7"]["relative_error"] < (0.2 if large else 0.06)


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_a_resumed_run_equals_an_unbroken_one(data, tmp_path, monkeypatch, optimizer):
    out, save = tmp_path / "net.safetensors", StateFile.save
    options = {"optimizer": optimizer, "dropout": 0.2}
    expected = trained(data, out, **options)
    assert trained(data, out, seed=1, **options) != expected
    earlier = out.read_bytes()

    def interrupt(self, progress):
        save(self, progress)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(StateFile, "save", interrupt)
        trained(data, out, **options)
    assert out.read_bytes() == earlier
    with pytest.raises(InputError, match="--resume"):
        trained(data, out, force=False, **options)
    options["force"] = False
    with pytest.raises(InputError, match=r"other settings \(epochs"):
        trained(data, out, resume=True, epochs=4, **options)
    monkeypatch.setattr(
        StateFile, "save", lambda _, progress: numbers.append(len(progress.history))
    )
    numbers = []
    assert (trained(data, out, resume=True, **options), numbers) == (expected, [2, 3])
    assert not list(tmp_path.glob("*.resume"))


def test_the_test_split_steers_nothing(digits, data, tmp_path):
    images, labels = digits
    np.savez(tmp_path / "d.npz", x_train=images, y_train=labels, x_test=~images, y_test=labels)
    out = tmp_path / "net.safetensors"
    assert trained(tmp_path / "d.npz", out) == trained(data, out)
    assert len(read_weights(out).trained_on.hashes) == 900


def test_copies_do_not_let_noise_be_learnt(tmp_path):
    random = np.random.default_rng(0)
    for number in range(200):
        image = Image.fromarray(random.integers(0, 256, (28, 28), np.uint8))
        (folder := tmp_path / "noise" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        for suffix in ("png", "bmp", "jpg"):
            image.save(folder / f"{number}.{suffix}")
    options = {"data": tmp_path / "noise", "out": tmp_path / "net.safetensors"}
    result = edgecnn.train("mlp", shift=0, epochs=10, **options)
    assert result.history[-1].train_loss < 0.2 and result.val_accuracy < 80
    assert any("Copies of other images: 400 of 600" in note for note in result.notes)


def test_nan_stops_with_advice(data, tmp_path):
    with pytest.raises(CheckError, match="--lr"):
        trained(data, tmp_path / "net.safetensors", lr=1e9, optimizer="sgd")
    assert not list(tmp_path.iterdir())


def test_early_stopping_keeps_the_best_epoch(digits, data, tmp_path):
    others = np.roll(digits[0], 1, axis=2)
    np.savez(tmp_path / "wrong.npz", x=others, y=(digits[1] + 1) % 10)
    out = tmp_path / "net.safetensors"
    result = edgecnn.train("mlp", data=data, val=tmp_path / "wrong.npz", out=out, patience=2)
    assert len(result.history) == result.best_epoch + 2 < result.recipe.epochs
    logits = torch.from_numpy(load_network(out, None, {}).run(others[..., None]))
    loss = torch.nn.functional.cross_entropy(
        logits, torch.tensor(digits[1] + 1).long() % 10, label_smoothing=0.05
    )
    assert loss.item() == pytest.approx(result.history[result.best_epoch - 1].val_loss, rel=1e-3)


@pytest.mark.parametrize("mode", ["frozen", "fine-tune"])
def test_transfer_to_new_classes(colours, tmp_path, mode):
    (tmp_path / "net.py").write_text(NET)
    torch.save(before := small_cnn(7).state_dict(), tmp_path / "old.pt")
    model, out = f"{tmp_path}/net.py:net", tmp_path / "new.safetensors"
    result = edgecnn.train(model, weights=tmp_path / "old.pt", mode=mode, data=colours, out=out)
    assert result.val_accuracy == 100
    assert torch.equal(read_weights(out).state["0.weight"], before["0.weight"]) == (
        mode == "frozen"
    )
    file = edgecnn.export(model, weights=out, out=tmp_path).fastest
    assert edgecnn.Predictor(file).predict(colours / "green/3.png").label == "green"


def test_a_head_on_thousands_of_features_learns_as_well_as_a_narrow_one():
    torch.manual_seed(0)
    labels = torch.arange(1200) % 4
    causes = torch.randn(1200, 64) + 2 * torch.eye(4, 64)[labels]

    def held_out_loss(width):
        rows = causes.repeat(1, width // 64)
        train, val = (
            Examples(lambda batches, x=rows[part]: (x[i] for i in batches), labels[part], 64)
            for part in (slice(200), slice(200, None))
        )
        settings = make_hyperparameters("frozen", {}, {"epochs": 5, "dropout": 0}, 200)
        module = torch.nn.Sequential(torch.nn.Linear(width, 4))
        outputs = fit_head(module, train, val, settings, Processes(torch.device("cpu")), Progress())
        return torch.nn.functional.cross_entropy(outputs, val.labels).item()

    assert held_out_loss(16_384) == pytest.approx(held_out_loss(512), rel=0.05)


@pytest.mark.parametrize("own", [{"mode": "frozen", "dropout": 0, "lr": 0.05}, vgg.TRAINING])
def test_a_frozen_head_is_as_sure_whatever_its_smoothing(own):
    labels = torch.arange(200) % 4
    rows = torch.eye(4)[labels].repeat(1, 8) * torch.linspace(1, 3, 32)
    examples = Examples(lambda batches: (rows[i] for i in batches), labels, 64)
    module = torch.nn.Sequential(torch.nn.Linear(32, 4))
    settings = make_hyperparameters("frozen", own, {}, len(labels))
    fit_head(module, examples, examples, settings, Processes(torch.device("cpu")), Progress())
    sureness = module(rows).softmax(1)[torch.arange(200), labels]
    assert sureness.tolist() == pytest.approx([0.96] * 200, abs=0.02)


def test_the_bilinear_head_tells_what_occurs_together_from_what_merely_occurs():
    together, apart = torch.zeros(2, 1, 16, 1, 2)
    together[0, :2, 0, 0] = apart[0, 0, 0, 0] = apart[0, 1, 0, 1] = 1
    assert torch.equal(together.mean((2, 3)), apart.mean((2, 3)))
    pair = [vgg._bilinear(x, x).view(16, 16)[0, 1] for x in (together, apart)]
    assert pair[0] > 10 * pair[1]


def test_two_processes_learn_what_one_does(data, tmp_path):
    options = [
        "train",
        "mlp",
        f"--data={data}",
        "--epochs=2",
        "--shift=0",
        "--batch-size=100",
        "--optimizer=sgd",
        "--device=cpu",
    ]
    assert cli(*options, "--out", tmp_path / "one.safetensors").code == 0
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    (worker := tmp_path / "worker.py").write_text(WORKER)
    output = run(*launcher, worker, *options, "--out", tmp_path / "two.safetensors")
    assert output.count("Kept epoch") == 1
    # Gloo's threads abort the process if they are still at work when Python shuts down.
    assert output.count("Threads left:") == 2 and "gloo" not in output
    one, two = (read_weights(tmp_path / f"{name}.safetensors").state for name in ("one", "two"))
    torch.testing.assert_close(one, two, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    "settings", [{"shift": 0.1}, {"rotation": 20}, {"zoom": 0.2}, {"flip": True}]
)
def test_augmentation_moves_pixels_and_keeps_their_mass(settings):
    torch.manual_seed(0)
    batch = torch.zeros(32, 1, 20, 30)
    batch[:, :, 6:12, 9:14] = 1
    moved = augment(batch.clone(), Hyperparameters(**settings))
    assert 8 < (moved != batch).flatten(1).any(1).sum() < 25
    assert ((moved.sum((1, 2, 3)) / 30 - 1).abs() < 0.5).all()
