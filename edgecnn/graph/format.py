"""What every graph that edgecnn makes has in common."""

# The newest that ONNX Runtime 1.17 loads, and for which its CUDA provider has every kernel.
OPSET, IR_VERSION = 18, 8
# In a node's name, this ends the PyTorch module that it came from. Passes add numbers after it.
SCOPE_END = "|"
# The operators of a layer, which have its weights.
WEIGHTED = ("Conv", "Gemm", "MatMul")
# These treat each value alone, whatever the tensor's shape.
ELEMENTWISE = (
    *("Add", "Sub", "Mul", "Div", "Relu", "LeakyRelu", "Clip", "Elu", "Erf", "Softplus", "Tanh"),
    *("Sigmoid", "HardSigmoid", "HardSwish", "Mish"),
)
# A file is called int8 if at least this share of its multiply-adds are on 8-bit integers.
LEAST_INT8_SHARE = 0.9
