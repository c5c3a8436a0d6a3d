"""New processes: `edgecnn --help`, and a first LeNet-5 answer beside a bare ONNX Runtime script."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from rounds import race, ratio

from edgecnn.support import zoo

BARE = """
import sys, numpy, onnxruntime
from PIL import Image
session = onnxruntime.InferenceSession(sys.argv[1])
pixels = numpy.asarray(Image.open(sys.argv[2]))[None, :, :, None]
print(session.run(None, {"image": pixels})[0].argmax())
"""
BARE_WITHOUT_IMAGE = """
import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
print(session.run(None, {"image": numpy.zeros((1, 28, 28, 1), "uint8")})[0].argmax())
"""
OURS = """
import sys
from edgecnn import Predictor
print(Predictor(sys.argv[1]).predict(sys.argv[2]).label)
"""

with tempfile.TemporaryDirectory() as scratch:
    digit = Path(scratch) / "digit.png"
    Image.fromarray(np.load(zoo.DIGITS)["x_val"][0]).save(digit)
    scripts = {"Predictor": OURS, "bare": BARE, "bare, no image": BARE_WITHOUT_IMAGE}
    commands = {n: [sys.executable, "-c", s, zoo.LENET5_FILE, digit] for n, s in scripts.items()}
    commands["edgecnn --help"] = [Path(sys.executable).with_name("edgecnn"), "--help"]
    run = partial(subprocess.run, check=True, capture_output=True)
    times = race({name: partial(run, command) for name, command in commands.items()}, 20)
for name, seconds in times.items():
    print(f"{name:16}{np.median(seconds):.3f} s")
for name in list(scripts)[1:]:
    print(f"Predictor's time over that of {name}: {ratio(times['Predictor'], times[name])}")
