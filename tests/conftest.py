import os
import socket

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

import edgecnn
from edgecnn.support import zoo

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
    from tests.helpers import AWKWARD_LABELS, RGB, small_cnn

    out = tmp_path_factory.mktemp("colour")
    described = {**RGB, "resize": 40, "labels": AWKWARD_LABELS}
    return edgecnn.export(small_cnn(), out=out, name="colour", **described).fastest
