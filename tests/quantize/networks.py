"""Small random networks as ONNX text, and their int8 copies."""

import numpy as np
import onnx
import onnx_ir as ir
from hypothesis import strategies as st

from edgecnn.data.dataset import Dataset
from edgecnn.data.pixels import Pixels
from edgecnn.graph.int8_file import int8_file, providers_in_file
from edgecnn.graph.standardize import standardize
from edgecnn.quantize.calibrate import calibrate
from edgecnn.quantize.int8 import Quantizer
from edgecnn.runtime.card import Card, Preprocessing
from edgecnn.runtime.session import cpu_session
from tests.helpers import photo

ACTIVATIONS = {
    "none": "{y} = Identity({x})",
    "relu": "{y} = Relu({x})",
    "relu6": "{y} = Clip({x}, zero, six)",
    "leaky": "{y} = LeakyRelu({x})",
    "hardswish": "{y} = HardSwish({x})",
    "silu": "{y}s = Sigmoid({x})  {y} = Mul({x}, {y}s)",
    "tanh": "{y} = Tanh({x})",
}
BLOCKS = ("plain", "depthwise", "residual", "excite", "concat", "pool", "grouped", "shuffle", "mlp")
blocks = st.lists(
    st.tuples(st.sampled_from(BLOCKS), st.sampled_from(list(ACTIVATIONS))), max_size=3
)


class Network:
    """Every layer's channels differ in size by up to `spread` times."""

    def __init__(self, blocks, width=12, stem=(3, 2, "pads = [1, 1, 1, 1]"), channels=3, spread=3):
        self.random, self.width, self.spread = np.random.default_rng(0), width, spread
        self.lines, self.arrays = [], {"zero": np.float32(0), "six": np.float32(6)}
        kernel, stride, padding = stem
        x = self.conv("x", channels, width, kernel, f"strides = [{stride}, {stride}], {padding}")
        for kind, activation in blocks:
            x = getattr(self, kind)(x, activation)
        x = self.add("Flatten({})", self.add("GlobalAveragePool({})", x))
        x = self.add("Gemm({}, {}, {})", x, self.normal(width, 10), self.normal(10))
        rule = Preprocessing(16, 24, (0.5, 0.4, 0.3)[:channels], (0.2, 0.25, 0.3)[:channels])
        self.card = Card(tuple("0123456789"), rule)
        text = f"""<ir_version: 8, opset_import: ["" : 18]>
            g (float[N,{channels},16,24] x) => (float[N,10] {x}) {{ {" ".join(self.lines)} }}"""
        proto = onnx.parser.parse_model(text)
        for name, array in self.arrays.items():
            proto.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
        self.model = standardize(ir.from_proto(proto), self.card)
        self.images = np.stack([np.asarray(photo(24, 16, i))[..., :channels] for i in range(80)])

    def quantizer(self, count=64):
        images = Pixels(Dataset("photos", self.images[:count]), self.card.preprocessing)
        return Quantizer(self.model, calibrate(self.model, self.card, images))

    def file(self, provider="cpu", in_float=(), count=64):
        """The contents of its int8 file."""
        return int8_file(self.quantizer(count).quantize(in_float, providers_in_file(provider)))

    def outputs(self, model=None, images=slice(64, None)):
        """By default, for the images that did not calibrate."""
        proto = model if isinstance(model, onnx.ModelProto) else ir.to_proto(model or self.model)
        return cpu_session(proto.SerializeToString(), 1).run(None, {"image": self.images[images]})[
            0
        ]

    def constant(self, array):
        self.arrays[name := f"c{len(self.arrays)}"] = array
        return name

    def normal(self, *shape):
        return self.constant(self.random.normal(size=shape).astype(np.float32) / shape[0] ** 0.5)

    def add(self, call, *inputs):
        self.lines.append(f"{(name := f'v{len(self.lines)}')} = {call.format(*inputs)}")
        return name

    def activate(self, x, activation):
        self.lines.append(ACTIVATIONS[activation].format(x=x, y=(name := f"v{len(self.lines)}")))
        return name

    def conv(self, x, inputs, outputs, kernel=1, options=None, groups=1):
        shape = outputs, inputs // groups, kernel, kernel
        sizes = self.spread ** self.random.uniform(-1, 0, (outputs, 1, 1, 1))
        weights = self.random.normal(size=shape) * sizes * (4 / np.prod(shape[1:])) ** 0.5
        stored = self.constant(weights.astype(np.float32)), self.normal(outputs)
        options = options or f"pads = {[kernel // 2] * 4}"
        return self.add(f"Conv <group = {groups}, {options}> ({{}}, {{}}, {{}})", x, *stored)

    def plain(self, x, activation):
        return self.activate(self.conv(x, self.width, self.width, 3), activation)

    def grouped(self, x, activation):
        options = "dilations = [2, 2], pads = [2, 2, 2, 2]"
        return self.activate(self.conv(x, self.width, self.width, 3, options, 2), activation)

    def depthwise(self, x, activation, excite=False):
        wide = 2 * self.width
        x = self.activate(self.conv(x, self.width, wide), activation)
        x = self.activate(self.conv(x, wide, wide, 3, groups=wide), activation)
        if excite:
            gate = self.conv(self.add("GlobalAveragePool({})", x), wide, 4)
            gate = self.conv(self.activate(gate, activation), 4, wide)
            x = self.add("Mul({}, {})", x, self.add("HardSigmoid({})", gate))
        return self.conv(x, wide, self.width)

    def excite(self, x, activation):
        return self.add("Add({}, {})", x, self.depthwise(x, activation, excite=True))

    def residual(self, x, activation):
        y = self.conv(self.plain(x, activation), self.width, self.width, 3)
        return self.activate(self.add("Add({}, {})", x, y), activation)

    def concat(self, x, activation):
        both = self.add("Concat <axis = 1> ({}, {})", self.plain(x, activation), x)
        return self.conv(both, 2 * self.width, self.width)

    def pool(self, x, activation):
        kind = "MaxPool" if activation < "n" else "AveragePool"
        pooled = f"{kind} <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> ({{}})"
        return self.plain(self.add(pooled, self.activate(x, activation)), "none")

    def shuffle(self, x, activation):
        y = self.add("Reshape({}, {})", x, self.constant(np.array([0, 2, self.width // 2, -1])))
        y = self.add("Transpose <perm = [0, 2, 1, 3]> ({})", y)
        return self.plain(self.add("Reshape({}, {})", y, self.add("Shape({})", x)), activation)

    def mlp(self, x, activation):
        y = self.add("Transpose <perm = [0, 2, 3, 1]> ({})", x)
        for _ in range(2):
            y = self.add("MatMul({}, {})", y, self.normal(self.width, self.width))
            y = self.activate(self.add("Add({}, {})", y, self.normal(self.width)), activation)
        return self.add("Add({}, {})", x, self.add("Transpose <perm = [0, 3, 1, 2]> ({})", y))
