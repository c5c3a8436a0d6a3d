"""Install this package, with the CPU build of ONNX Runtime only if no build is there already."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

here = Path(__file__).resolve().parent
extra = "" if find_spec("onnxruntime") else "[cpu]"
arguments = [f"{here}{extra}"]
for wheel in here.glob("wheels/edgecnn_model-*.whl"):
    arguments = ["--no-index", "--find-links", str(wheel.parent), f"{wheel}{extra}"]
sys.exit(subprocess.call([sys.executable, "-m", "pip", "install", *arguments, *sys.argv[1:]]))
