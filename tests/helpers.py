import contextlib
import io
import json
import os
import shutil
import socket
import struct
import subprocess
import sys
import threading
import warnings
import zlib
from http.server import ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import httpx2
import numpy as np
import pytest
from PIL import Image, ImageCms, ImageDraw

import edgecnn
from edgecnn.cli import main
from edgecnn.evaluate.compare import Comparison
from edgecnn.evaluate.drop import Drop

ROOT = Path(__file__).parents[1]
RGB = {"size": 32, "mean": [0.5, 0.4, 0.3], "std": [0.2, 0.25, 0.3]}
AWKWARD_LABELS = ["=1+1", '</script><b>"x"[bold]', "猫\x1b[2J"]


def cli(*arguments, stdin=b""):
    """Run the command line in this process. A traceback would fail the calling test."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    streams = {"stdin": io.TextIOWrapper(io.BytesIO(stdin)), "stdout": out, "stderr": err}
    code = 0
    with (
        mock.patch.multiple(sys, argv=["edgecnn", *map(str, arguments)], **streams),
        mock.patch("signal.signal"),
        warnings.catch_warnings(),
    ):
        try:
            main()
        except SystemExit as stop:
            code = stop.code or 0
    out, err = (stream.buffer.getvalue().decode() for stream in (out, err))
    return SimpleNamespace(code=code, out=out, err=err, json=lambda: json.loads(out))


def refused(*arguments):
    """The one error line of a command that must exit 2."""
    done = cli(*arguments)
    errors = [line for line in done.err.splitlines() if line.startswith("error: ")]
    assert (done.code, len(errors)) == (2, 1), done.err
    return errors[0]


def run(*command, code=0, **options):
    """A real process's stdout and stderr."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def python(script, *arguments, **options):
    return run(sys.executable, "-c", script, *arguments, **options)


def provided(name):
    """The path in EDGECNN_TEST_<name>. docs/development.md says what each one holds."""
    path = os.environ.get(f"EDGECNN_TEST_{name}")
    return Path(path).resolve() if path else pytest.skip(f"EDGECNN_TEST_{name} is not set")


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def environment(folder, *requirements, interpreter=sys.executable):
    """A new virtual environment's folder of programs."""
    run(interpreter, "-m", "venv", folder)
    if requirements:
        run(folder / "bin" / "pip", "install", "--quiet", *requirements)
    return folder / "bin"


def json_lines(text):
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextlib.contextmanager
def local_site(handler):
    """The address, with no final slash, of a server on this machine that `handler` answers for."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextlib.contextmanager
def serving(model, folder, *options):
    edgecnn.package(model, target="server", out=folder)
    port = free_port()
    command = [sys.executable, "server.py", f"--port={port}", *options]
    server = subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True)
    try:
        assert any(f"http://127.0.0.1:{port}" in line for line in server.stderr)
        with httpx2.Client(
            base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60
        ) as client:
            yield client, server
    finally:
        server.terminate()
        log = server.communicate(timeout=60)[1]
    assert "shutdown complete" in log and "Traceback" not in log


def small_cnn(outputs=3, *last):
    import torch
    from torch import nn

    torch.manual_seed(0)
    return nn.Sequential(
        *(nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 16, 3, padding=1), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()),
        *(nn.Dropout(0.5), nn.Linear(16, outputs), *last),
    )


def comparison(images, lost=0, gained=0):
    """That of a file which loses and gains so many answers, and whose outputs are close."""
    losses = np.repeat([1.0, -1.0, 0.0], [lost, gained, images - lost - gained])
    estimate = Drop.of(np.zeros(images), estimated=True)
    return Comparison(images, 0.0, 0.0, 1.0, 100.0, 100.0, 100.0, Drop.of(losses), estimate)


def photo(width=96, height=64, seed=0):
    """Smooth colour with no symmetry."""
    coarse = np.random.default_rng(seed).integers(0, 256, (4, 5, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def seven():
    """A picture that the digit reader finds something in."""
    image = Image.new("L", (96, 64), 255)
    ImageDraw.Draw(image).line([(30, 12), (62, 12), (42, 54)], 0, 5)
    return image


def png_bytes(samples, *chunks):
    """A 16-bit PNG with any number of channels, and with these pairs of a type and data."""
    height, width, channels = np.atleast_3d(samples).shape
    header = struct.pack(">IIBB3x", width, height, 16, [0, 4, 2, 6][channels - 1])
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples)
    parts = [(b"IHDR", header), *chunks, (b"IDAT", zlib.compress(rows)), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in parts
    )


def display_p3():
    """The profile that phones embed: sRGB's, with P3's primaries."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    primaries = (0.5151, 0.2412, -0.0011), (0.2920, 0.6922, 0.0419), (0.1571, 0.0666, 0.7841)
    for tag, xyz in zip((b"rXYZ", b"gXYZ", b"bXYZ"), primaries, strict=True):
        [start] = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, start + 8, *(round(65536 * x) for x in xyz))
    return bytes(profile)


def in_display_p3(image):
    """The same colours in P3's numbers, with that profile."""
    return ImageCms.profileToProfile(
        image, ImageCms.createProfile("sRGB"), io.BytesIO(display_p3())
    )


def encoded(image, kind, **options):
    with contextlib.closing(io.BytesIO()) as buffer:
        image.save(buffer, kind, **options)
        return buffer.getvalue()


def idx_bytes(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def redrawn(digit, random):
    """An MNIST digit as people supply one: dark, any size, off centre, on paper or on nothing."""
    side = int(random.integers(28, 240))
    ink = Image.fromarray(digit).resize((side, side), Image.Resampling.BICUBIC)
    width, height = (side + random.integers(0, 200, 2)).tolist()
    mask = Image.new("L", (width, height))
    mask.paste(
        ink, (int(random.integers(width - side + 1)), int(random.integers(height - side + 1)))
    )
    kind = random.integers(4)
    if kind == 0:
        canvas = Image.new("RGB", mask.size, ["black", "navy", "white"][random.integers(3)])
        canvas.putalpha(mask)
        return encoded(canvas, "PNG", compress_level=1)
    paper = 255 if kind == 1 else random.integers(140, 230) + random.normal(0, 3, (height, width))
    grey = paper + (random.integers(0, 70) - paper) * (np.asarray(mask) / 255)
    image = Image.fromarray(grey.clip(0, 255).astype(np.uint8))
    return encoded(image, "JPEG") if kind == 3 else encoded(image, "PNG", compress_level=1)
