"""On a GPU: our fp16 file beside stock ONNX Runtime CUDA and PyTorch fp16, copies included."""

import copy
import sys
import tempfile
from functools import partial

import numpy as np
import torch
from rounds import race, ratio

import edgecnn
from edgecnn.cli.output import print_table
from edgecnn.measure.target import Target
from edgecnn.networks.load import load_network
from edgecnn.runtime.preprocess import normalize
from edgecnn.runtime.session import ort
from edgecnn.support.units import duration


def contenders(model, scratch):
    network = load_network(model, None, {})
    rule = network.card.preprocessing
    [file] = edgecnn.export(model, provider="cuda", precision="fp16", out=scratch).files
    ours = edgecnn.Predictor(file.path, "cuda")

    example = (torch.zeros(1, rule.channels, rule.height, rule.width),)
    path = f"{scratch}/stock.onnx"
    torch.onnx.export(network.module, example, path, input_names=["x"], opset_version=18)
    stock = ort.InferenceSession(path, providers=["CUDAExecutionProvider"])
    assert stock.get_providers()[0] == "CUDAExecutionProvider"

    torch.backends.cudnn.benchmark = True
    half = copy.deepcopy(network.module).cuda().half().to(memory_format=torch.channels_last)
    mean, std = 255 * torch.tensor([rule.mean, rule.std], device="cuda").half()

    @torch.inference_mode()
    def pytorch(pixels):
        batch = (torch.from_numpy(pixels).cuda().half() - mean) / std
        return half(batch.permute(0, 3, 1, 2)).argmax().item()

    pixels = np.random.default_rng(0).integers(0, 256, (1, *rule.shape), np.uint8)
    return {
        "edgecnn fp16": lambda: ours.run(pixels).argmax(),
        "stock ORT CUDA": lambda: stock.run(None, {"x": normalize(pixels, rule)})[0].argmax(),
        "PyTorch fp16": partial(pytorch, pixels),
    }


try:
    print(Target("cuda").machine())
    for model in sys.argv[1:] or ["lenet5", "vgg16"]:
        with tempfile.TemporaryDirectory() as scratch:
            times = race(contenders(model, scratch), 30)
        ours = times["edgecnn fp16"]
        rows = [(name, duration(1e3 * np.median(t)), ratio(t, ours)) for name, t in times.items()]
        print_table((model, "Latency", "Time / ours"), rows)
except edgecnn.EdgeCNNError as error:
    sys.exit(str(error))
