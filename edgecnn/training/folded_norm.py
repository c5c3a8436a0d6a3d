"""Batch normalization for the length of training only.

It lets a small network learn faster and further. Afterwards it is a fixed scale and shift, which
folds exactly into the layer before it, so the saved model has the architecture that was asked for.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn
from torch.nn.utils import fuse_conv_bn_eval, fuse_linear_bn_eval

# The CPU kernel is vectorized over channels. On six, it takes longer than all the rest of LeNet-5.
_FEWEST_CHANNELS = 16


@contextmanager
def temporary_norms(module: nn.Module) -> Iterator[None]:
    """Normalize after each convolution and dense layer but the last; fold on the way out."""
    kinds = (nn.Conv2d, nn.Linear)
    layers = [(name, layer) for name, layer in module.named_modules() if isinstance(layer, kinds)]
    pairs = {}
    for name, layer in layers[:-1]:
        if layer.bias is not None and len(layer.weight) >= _FEWEST_CHANNELS:
            kind = nn.BatchNorm2d if isinstance(layer, nn.Conv2d) else nn.BatchNorm1d
            pairs[name] = layer, kind(len(layer.weight), device=layer.weight.device)
            module.set_submodule(name, nn.Sequential(*pairs[name]))
    yield
    for name, (layer, norm) in pairs.items():
        if isinstance(layer, nn.Conv2d):
            module.set_submodule(name, fuse_conv_bn_eval(layer.eval(), norm.eval()))
        else:
            module.set_submodule(name, fuse_linear_bn_eval(layer.eval(), norm.eval()))
