"""Remake what the package bundles for LeNet-5: its weights, its digits and its fp32 file.

Usage: python scripts/bundle_lenet5.py MNIST, where MNIST is a folder of IDX files or `mnist`.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import edgecnn
from edgecnn.data.load import load_data
from edgecnn.data.split import sample
from edgecnn.networks.weights import read_weights
from edgecnn.support import zoo
from edgecnn.support.progress import show_progress

mnist = sys.argv[1]
with tempfile.TemporaryDirectory() as scratch, show_progress():
    out = Path(scratch) / "lenet5.safetensors"
    run = edgecnn.train("lenet5", data=mnist, out=out, epochs=14, digit=True)
    print(f"Test accuracy: {run.test_accuracy:.2f}%")
    shutil.copy(run.checkpoint, zoo.LENET5_WEIGHTS)

    # Both parts come from MNIST's training set, so that its test set never steers an export.
    pool, trained_on = load_data(mnist).first("train"), read_weights(run.checkpoint).trained_on
    fit = sample(pool.subset(trained_on.among(pool)), 250)
    check = sample(pool.subset(~trained_on.among(pool)), 1000)
    np.savez_compressed(
        zoo.DIGITS,
        x_train=fit.images[..., 0],
        y_train=fit.labels.astype(np.uint8),
        x_val=check.images[..., 0],
        y_val=check.labels.astype(np.uint8),
    )
    exported = edgecnn.export("lenet5", data=zoo.DIGITS, precision="fp32", out=scratch)
    shutil.copy(exported.fastest, zoo.LENET5_FILE)
