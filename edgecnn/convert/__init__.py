"""From a source model to ONNX: tracing, exact rewrites, fp16 and int8."""
