"""Memory over a long life, and input past the limits under a memory cap."""

import struct
import sys
import zlib

import numpy as np
import psutil
import pytest
import torch
from PIL import Image
from torch import nn

import edgecnn
from edgecnn import Predictor
from edgecnn.support.zoo import LENET5_FILE
from tests.helpers import encoded, python, run, seven

pytestmark = pytest.mark.heavy

CAPPED = """
import resource; resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
from edgecnn.cli import main; main()
"""
WIDE = "from torch import nn\nnet = lambda: nn.Sequential(nn.Flatten(), nn.Linear(64, 20_000))"
PEAK = """
import sys, edgecnn
from edgecnn.measure.machine import peak_memory
file, against, data, weights = sys.argv[1:]
found = edgecnn.validate(file, against=against, weights=weights or None, data=data)
print(found.passed, found.images, peak_memory())
"""


def test_memory_is_flat_over_100_000_calls(digits):
    predictor, pixels = Predictor(LENET5_FILE), digits[0][..., None]
    pictures = [
        encoded(Image.fromarray(pixels[i, ..., 0]).resize((28 + i, 40)), "PNG") for i in range(20)
    ]

    def resident_after(calls):
        for i in range(calls):
            if i % 10:
                predictor.run(pixels[: 1 + (i % 7 if i % 101 else i % 1000)])
            else:
                predictor.predict(pictures[i // 10 % 20])
        return psutil.Process().memory_info().rss

    warm = resident_after(10_000)
    assert resident_after(100_000) - warm < 5e6


def png_header(width, height):
    content = bytearray(encoded(Image.new("L", (1, 1)), "PNG"))
    content[16:24] = struct.pack(">II", width, height)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    return bytes(content)


def test_under_a_cap_of_one_gigabyte(tmp_path):
    phone = Image.new("L", (16_320, 12_240), 255)
    phone.paste(seven().resize((3000, 2000)), (6000, 5000))
    phone.save(tmp_path / "phone.jpg")
    jpeg = bytearray(encoded(Image.new("RGB", (8, 8)), "JPEG"))
    frame = jpeg.index(b"\xff\xc0")
    jpeg[frame + 5 : frame + 9] = struct.pack(">HH", 60_000, 60_000)
    (tmp_path / "huge.jpg").write_bytes(jpeg)
    (tmp_path / "huge.png").write_bytes(png_header(50_000, 50_000))
    predict = sys.executable, "-c", CAPPED, "predict", LENET5_FILE
    run(*predict, tmp_path / "phone.jpg")
    for name in ("huge.jpg", "huge.png"):
        said = run(*predict, tmp_path / name, code=2)
        assert name in said and "limit" in said and "Traceback" not in said
    assert "256 MiB" in run(*predict, "-", input="x" * (257 << 20), code=2)


def test_validating_21_000_images_of_20_000_classes(tmp_path):
    (tmp_path / "net.py").write_text(WIDE)
    torch.manual_seed(0)
    module = nn.Sequential(nn.Flatten(), nn.Linear(64, 20_000))
    torch.save(module.state_dict(), weights := tmp_path / "net.pt")
    described = {"size": 8, "mean": [0.5], "std": [0.25], "labels": list(map(str, range(20_000)))}
    file = edgecnn.export(module, out=tmp_path, **described).fastest
    images = np.random.default_rng(0).integers(0, 256, (21_000, 8, 8), np.uint8)
    labels = [result.index for result in Predictor(file).predict_stream(images[..., None])]
    np.savez(data := tmp_path / "data.npz", x=images, y=labels)
    for against in ([file, data, ""], [f"{tmp_path}/net.py:net", data, weights]):
        passed, count, peak = python(PEAK, file, *against).split()
        assert (passed, count) == ("True", "21000") and int(peak) < 1e9
