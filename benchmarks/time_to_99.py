"""Seconds until LeNet-5 first scores 99% on MNIST's test set: our defaults, and the usual loop.

Both clocks include loading the data and leave out imports and the test passes. The test set only
stops the clock. Usage: python benchmarks/time_to_99.py FOLDER_OF_IDX_FILES [ROUNDS]
"""

import gzip
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import torch
from torchvision import datasets, transforms

import edgecnn
from edgecnn.networks.factory import from_zoo
from edgecnn.networks.load import load_network
from edgecnn.training import supervised

MOST_EPOCHS = 30
folder, rounds = Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 3


class Clock:
    def __init__(self):
        self.start, self.epochs = time.perf_counter(), 0

    def after_epoch(self, module):
        """Raises StopIteration at 99%."""
        stopped, self.epochs = time.perf_counter(), self.epochs + 1
        self.seconds = stopped - self.start
        with torch.no_grad():
            hits = module.eval()(images).argmax(1) == test.targets
        module.train()
        self.start += time.perf_counter() - stopped
        if hits.sum() >= 9900:
            raise StopIteration


def usual(clock, seed):
    torch.manual_seed(seed)
    steps = transforms.Compose([transforms.ToTensor(), transforms.Normalize([0.1307], [0.3081])])
    loader = torch.utils.data.DataLoader(datasets.MNIST(root, transform=steps), 128, shuffle=True)
    module = from_zoo("lenet5").build(load_network("lenet5", None, {}).card, [])
    optimizer = torch.optim.Adam(module.parameters())
    for _ in range(MOST_EPOCHS):
        for batch, labels in loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(module(batch), labels).backward()
            optimizer.step()
        clock.after_epoch(module)


def ours(clock, seed):
    def watched(module, *arguments, validate=supervised.infer):
        outputs = validate(module, *arguments)
        clock.after_epoch(module)
        return outputs

    with mock.patch.object(supervised, "infer", watched):
        edgecnn.train("lenet5", data=folder, out=root / "lenet5.safetensors", seed=seed, force=True)


with tempfile.TemporaryDirectory() as name:
    root = Path(name)
    (root / "MNIST/raw").mkdir(parents=True)
    for packed in folder.glob("*.gz"):
        (root / "MNIST/raw" / packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))
    test = datasets.MNIST(root, train=False)
    images = (test.data[:, None] / 255 - 0.1307) / 0.3081
    for seed in range(rounds):
        seconds = []
        for trainer in (ours, usual):
            clock, outcome = Clock(), "never reached 99%"
            try:
                trainer(clock, seed)
            except StopIteration:
                outcome = "reached 99%"
            seconds.append(clock.seconds)
            print(f"{trainer.__name__}: {outcome} in {clock.epochs} epochs, {clock.seconds:.0f} s")
        print(f"seed {seed}: {seconds[1] / seconds[0]:.1f}x sooner", flush=True)
