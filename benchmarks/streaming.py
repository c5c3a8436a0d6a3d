"""Peak memory of one epoch on 5,000 and on 50,000 photos at 224 px, linked from a small folder."""

import subprocess
import sys
import tempfile
from pathlib import Path

from command import measure

# So small that the memory is the loader's.
NETWORK = """
from torch import nn
PREPROCESSING = {"size": 224, "resize": 256, "mean": [0.5] * 3, "std": [0.25] * 3}
def net(classes):
    return nn.Sequential(nn.AvgPool2d(32), nn.Flatten(), nn.Linear(147, classes))
"""

photos = sorted(Path(sys.argv[1]).resolve().rglob("*.jpg"))
for count in (5_000, 50_000):
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "net.py").write_text(NETWORK)
        for i in range(count):
            link = scratch / "data" / "ab"[i % 2] / f"{i}.jpg"
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(photos[i % len(photos)])
        arguments = "train", "net.py:net", "--data=data", "--out=net.safetensors", "--epochs=1"
        seconds, peak = measure(*arguments, cwd=scratch, stdout=subprocess.DEVNULL)
    print(f"{count:,} photos: {seconds:.0f} s, peak {peak:,.0f} MB")
