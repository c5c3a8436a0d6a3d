"""Other engines running the original network, from resized uint8 pixels to class indices.

Each method returns a model file and the configurations worth trying. Conversions are kept in a
work folder, so a second comparison starts sooner.
"""

import contextlib
import io
import subprocess
import sys
from functools import cached_property, partial
from pathlib import Path

import ncnn
import numpy as np
import torch

from edgecnn.runtime.cores import usable_cores
from edgecnn.runtime.session import ort

subprocess.run([Path(sys.executable).with_name("opt_in_out"), "--opt_out"], capture_output=True)


def openvino_calls(model, batch, thread_counts):
    """`model` takes uint8 NHWC. The request's own tensors are written and read in place."""
    import openvino as ov

    def configured(threads):
        settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
        request = ov.Core().compile_model(model, "CPU", settings).create_infer_request()
        source, result = request.get_input_tensor().data, request.get_output_tensor(0).data

        def call(pixels):
            source[...] = pixels
            request.infer(share_outputs=True)
            return result.argmax(1)

        return call

    model.reshape([batch, *(side.get_length() for side in list(model.input().partial_shape)[1:])])
    return [configured(threads) for threads in thread_counts]


class Peers:
    def __init__(self, network, calibration, folder, batch, threads=None):
        self.module, self.rule = network.module, network.card.preprocessing
        self.calibration, self.folder, self.batch = calibration, folder, batch
        self.threads = [threads] if threads else sorted({1, usable_cores()})
        self.mean, self.std = 255 * np.array([self.rule.mean, self.rule.std], np.float32)
        self.shape = (batch, self.rule.channels, self.rule.height, self.rule.width)
        self._offset, self._scale = self.mean[:, None, None], 1 / self.std[:, None, None]

    def normalize(self, pixels, out=None):
        out = np.subtract(pixels.transpose(0, 3, 1, 2), self._offset, out=out, order="C")
        return np.multiply(out, self._scale, out=out)

    @cached_property
    def fp32(self):
        path = self.folder / "stock.fp32.onnx"
        if not path.exists():
            example, axes = (torch.zeros(2, *self.shape[1:]),), ({0: "batch"},)
            options = {"input_names": ["x"], "external_data": False, "verbose": False}
            torch.onnx.export(self.module, example, path, dynamic_shapes=axes, **options)
        return path

    def ort_fp32(self):
        return self.fp32, [self._bound(self.fp32, threads) for threads in self.threads]

    def ort_int8(self):
        from onnxruntime.quantization import QuantType, quant_pre_process, quantize_static

        from edgecnn.measure.machine import processor

        path = self.folder / "stock.int8.onnx"
        if not path.exists():
            feeds = ({"x": self.normalize(image[None])} for image in self.calibration)
            reader = type("Reader", (), {"get_next": lambda _: next(feeds, None)})()
            has_vnni = any("vnni" in feature for feature in processor()[1])
            options = {"per_channel": True, "reduce_range": not has_vnni}  # as its guide advises
            quant_pre_process(self.fp32, path, skip_symbolic_shape=True)
            quantize_static(path, path, reader, activation_type=QuantType.QUInt8, **options)
        return path, [self._bound(path, threads) for threads in self.threads]

    def _bound(self, path, threads):
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        source = np.zeros(self.shape, np.float32)
        result = session.run(None, {"x": source})[0].copy()
        binding, name = session.io_binding(), session.get_outputs()[0].name
        binding.bind_input("x", "cpu", 0, np.float32, source.shape, source.ctypes.data)
        binding.bind_output(name, "cpu", 0, np.float32, result.shape, result.ctypes.data)

        def call(pixels):
            self.normalize(pixels, source)
            session.run_with_iobinding(binding)
            return result.argmax(1)

        return call

    def openvino_float(self):
        return self.fp32, self._openvino(self.fp32)

    def openvino_int8(self):
        import nncf
        import openvino as ov

        path = self.folder / f"nncf-mixed-{self.batch}.xml"
        if not path.exists():
            images = nncf.Dataset(self.calibration, lambda image: self.normalize(image[None]))
            with contextlib.redirect_stdout(io.StringIO()):
                # Converting fuses the activations, so that NNCF does not quantize inside them.
                model = ov.convert_model(
                    self.fp32, input=[1, *self.shape[1:]] if self.batch == 1 else None
                )
                options = {
                    "preset": nncf.QuantizationPreset.MIXED,
                    "subset_size": len(self.calibration),
                }
                model = nncf.quantize(model, images, **options)
            ov.save_model(model, path, compress_to_fp16=False)
        return path.with_suffix(".bin"), self._openvino(path)

    def _openvino(self, path):
        import openvino as ov

        steps = ov.preprocess.PrePostProcessor(ov.Core().read_model(path))
        steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
        steps.input().model().set_layout(ov.Layout("NCHW"))
        floats = steps.input().preprocess().convert_element_type(ov.Type.f32)
        floats.mean(self.mean.tolist()).scale(self.std.tolist())
        return openvino_calls(steps.build(), self.batch, self.threads)

    def ncnn(self):
        weights = self.folder / "stock.ncnn.bin"
        if not weights.exists():
            options = {
                "inputshape": [1, *self.shape[1:]],
                "ncnnbin": weights.name,
                "ncnnparam": weights.with_suffix(".param").name,
            }
            command = [Path(sys.executable).with_name("pnnx"), self.fp32.name]
            command += [f"{key}={value}" for key, value in options.items()]
            subprocess.run(command, cwd=self.folder, check=True, capture_output=True)
        return weights, [self._ncnn(weights, threads) for threads in self.threads]

    def _ncnn(self, weights, threads):
        net = ncnn.Net()
        net.opt.num_threads = threads
        net.load_param(str(weights.with_suffix(".param")))
        net.load_model(str(weights))
        kinds = ncnn.Mat.PixelType
        kind = kinds.PIXEL_GRAY if self.rule.channels == 1 else kinds.PIXEL_RGB
        mean, scale = self.mean.tolist(), (1 / self.std).tolist()

        def one(image):
            source = ncnn.Mat.from_pixels(image, kind, self.rule.width, self.rule.height)
            source.substract_mean_normalize(mean, scale)
            extractor = net.create_extractor()
            extractor.input("in0", source)
            return extractor.extract("out0")[1].numpy().argmax()

        return lambda pixels: [one(image) for image in pixels]

    def pytorch(self):
        # Freezing lets the compiler treat the weights as constants.
        compiled = torch.compile(self.module, options={"freezing": True})

        def call(module, pixels):
            with torch.inference_mode():
                return module(torch.from_numpy(self.normalize(pixels))).argmax(1).numpy()

        return None, [partial(call, m) for m in (self.module, compiled)]


ENGINES = {
    "ort-fp32": Peers.ort_fp32,
    "ort-int8": Peers.ort_int8,
    "openvino-float": Peers.openvino_float,
    "openvino-int8": Peers.openvino_int8,
    "ncnn": Peers.ncnn,
    "pytorch": Peers.pytorch,
}
