import os
import socket
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

import edgecnn
from edgecnn.support import zoo
from tests.helpers import AWKWARD_LABELS, RGB, program, provided, redrawn, small_cnn

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # for scripts that do not import edgecnn
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_network(request, monkeypatch):
    """Only heavy tests may download, and then only pretrained weights and packages."""
    if request.node.get_closest_marker("heavy"):
        return
    resolve = socket.getaddrinfo

    def loopback_only(host, *rest, **options):
        assert host in ("127.0.0.1", "localhost"), f"a test tried to reach {host}"
        return resolve(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def digits():
    """The bundled checking digits and their labels."""
    with np.load(zoo.DIGITS) as archive:
        return archive["x_val"], archive["y_val"]


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """The bundled LeNet-5 at every precision."""
    out = tmp_path_factory.mktemp("exports")
    report = edgecnn.export("lenet5", precision=["fp32", "fp16", "int8"], out=out)
    return {file.precision: file.path for file in report.files}


@pytest.fixture(scope="session")
def colours(tmp_path_factory):
    """Class folders of noisy red, green and blue pictures."""
    root, random = tmp_path_factory.mktemp("colours"), np.random.default_rng(0)
    for channel, name in enumerate(["red", "green", "blue"]):
        (root / name).mkdir()
        for number in range(20):
            pixels = random.integers(0, 110, (40, 48, 3), np.uint8)
            pixels[..., channel] += 140
            Image.fromarray(pixels).save(root / name / f"{number}.png")
    return root


@pytest.fixture(scope="session")
def colour_model(tmp_path_factory):
    """An RGB model with a centre crop, whose labels are awkward text."""
    out = tmp_path_factory.mktemp("colour")
    described = {**RGB, "resize": 40, "labels": AWKWARD_LABELS}
    return edgecnn.export(small_cnn(), out=out, name="colour", **described).fastest


@pytest.fixture(scope="session")
def wary(tmp_path_factory, digits):
    """LeNet-5's files with `--known`, and pictures that it knows and does not."""
    out = tmp_path_factory.mktemp("wary")
    report = edgecnn.export("lenet5", precision=["fp32", "fp16", "int8"], out=out, known=True)
    digit, blob = out / "digit.png", out / "blob.png"
    Image.fromarray(digits[0][0]).save(digit)
    Image.fromarray(np.pad(np.kron(np.eye(2)[::-1], np.full((10, 10), 255)), 4).astype("u1")).save(
        blob
    )
    files = {file.precision: file.path for file in report.files}
    return SimpleNamespace(files=files, model=files["int8"], pictures=[digit, blob])


@pytest.fixture(scope="session")
def untrained_weights(tmp_path_factory):
    """A cache folder with random weights in place of the student's and the teacher's."""
    import timm
    import torch
    from safetensors.torch import save_file

    from edgecnn.networks.pretrained import STUDENT, TEACHER

    folder = tmp_path_factory.mktemp("cache")
    torch.manual_seed(0)
    student = timm.create_model(STUDENT, bn_momentum=1.0)
    student(torch.randn(16, 3, 1, 1) + torch.randn(16, 3, 64, 64))  # for the norms' statistics
    for name, module in ((STUDENT, student), (TEACHER, timm.create_model(TEACHER))):
        save_file(module.state_dict(), folder / f"{name}.safetensors")
    return folder


@pytest.fixture
def offline(untrained_weights, monkeypatch):
    monkeypatch.setenv("EDGECNN_CACHE", str(untrained_weights))


@pytest.fixture(scope="session")
def resnet(tmp_path_factory):
    """ResNet-18 with its published weights, as int8 with the fp32 file beside it."""
    data, out = provided("DATA") / "imagenet" / "unlabelled", tmp_path_factory.mktemp("resnet")
    fit, val = map(tmp_path_factory.mktemp, ("fit", "val"))
    for number, path in enumerate(sorted(data.iterdir())[::16]):
        ((val if number % 3 else fit) / path.name).symlink_to(path)
    options = {"calibration_images": 32, "max_drop": 3, "name": "resnet"}
    edgecnn.export("timm:resnet18.a1_in1k", data=fit, val=val, out=out, **options)
    return out / "resnet.int8.onnx"


@pytest.fixture(scope="session", params=["digits", "photos"])
def real(request, tmp_path_factory, digits):
    """An int8 model file, 200 image files for it, and the Python predictor's answers."""
    if request.param == "photos":
        model = request.getfixturevalue("resnet")
        images = sorted((provided("DATA") / "flowers" / "val").rglob("*.jpg"))[::3][:100]
        images += sorted((provided("DATA") / "imagenet" / "val").glob("*/*"))[::6][:100]
    else:
        model, folder = (
            request.getfixturevalue("exported")["int8"],
            tmp_path_factory.mktemp("drawn"),
        )
        images, random = [folder / f"{i}.png" for i in range(200)], np.random.default_rng(1)
        for path, digit in zip(images, digits[0], strict=False):
            path.write_bytes(redrawn(digit, random))
    answers = np.array([result.index for result in edgecnn.Predictor(model).predict_batch(images)])
    assert len(images) == 200 and len(set(answers)) >= 10
    return SimpleNamespace(model=model, images=images, answers=answers)


@pytest.fixture
def page():
    """A page in headless Chromium, with a stand-in camera. An error in a script fails the test."""
    from playwright.sync_api import sync_playwright

    flags = "disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    flags += (
        " disable-component-update use-fake-device-for-media-stream use-fake-ui-for-media-stream"
    )
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program("chromium"), args=[f"--{flag}" for flag in flags.split()]
        )
        page, errors = browser.new_page(), []
        page.requested = []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: page.requested.append(request.url))
        yield page
    assert not errors


@pytest.fixture(scope="session")
def modern(tmp_path_factory):
    """An int8 file that every rewrite has changed, and pixels for it."""
    from edgecnn.graph.write import add_card, write_graph
    from tests.quantize.networks import Network

    network = Network([("excite", "hardswish"), ("excite", "silu"), ("grouped", "relu6")])
    path = tmp_path_factory.mktemp("modern") / "modern.int8.onnx"
    write_graph(network.file(), path)
    add_card(path, replace(network.card, precision="int8"))
    return path, network.images
