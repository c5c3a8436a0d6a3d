"""ONNX in, ONNX out: the standard form, exact rewrites, and looking inside a graph."""
