"""What an app needs to run a model file. Depends on numpy, Pillow and ONNX Runtime alone."""

import os

# ONNX Runtime reads this once, as it starts, so it is set before anything can import it.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
