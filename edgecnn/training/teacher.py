"""The original network as the student's model: quick to run, and always answering in logits."""

import copy

import torch
from torch import nn

from ..measure.machine import processor
from ..runtime.errors import first_line
from ..support.progress import say

_FEWEST_PIXELS = 64 * 64  # for smaller images the conversions cost more than bfloat16 saves
_TEMPERATURE = 2.0  # softens both answers, so that the runners-up teach too (Hinton et al.)


def fastest_type(device: torch.device, example: torch.Tensor) -> torch.dtype:
    """bfloat16 where the hardware multiplies it natively, which about halves the time of a step."""
    native = "avx512_bf16" in processor()[1]
    if device.type != "cpu":
        native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native and example[0, 0].numel() >= _FEWEST_PIXELS else torch.float32


def as_logits(outputs: torch.Tensor, kind: str) -> torch.Tensor:
    """``[batch, classes]`` from any `kind` of output."""
    outputs = outputs.reshape(len(outputs), -1).float()
    if kind == "probabilities":
        return (outputs + 1e-20).log()
    if outputs.shape[1] == 1:
        return nn.functional.pad(outputs.logit(1e-6) if kind == "sigmoid" else outputs, (1, 0))
    return outputs


def softened(logits: torch.Tensor) -> torch.Tensor:
    return (logits / _TEMPERATURE).softmax(1)


def soft_loss(logits: torch.Tensor, answers: torch.Tensor) -> torch.Tensor:
    """How far a student is from its teacher's `softened` answers."""
    guesses = (logits / _TEMPERATURE).log_softmax(1)
    return _TEMPERATURE**2 * nn.functional.kl_div(guesses, answers, reduction="batchmean")


def shrink(images: torch.Tensor, scale: float) -> torch.Tensor:
    """The batch as a network with a smaller input sees it."""
    size = [round(side * scale) for side in images.shape[2:]]
    return (
        images
        if scale == 1
        else nn.functional.interpolate(images, size, None, "bicubic", antialias=True)
    )


class Teacher(nn.Module):
    """A copy of `original` as `module`, on `device`, in `dtype`."""

    def __init__(
        self, original: nn.Module, kind: str, device: torch.device, example: torch.Tensor
    ) -> None:
        super().__init__()
        self.kind, self.device, self.dtype = kind, device, fastest_type(device, example)
        self.module = copy.deepcopy(original).to(device, self.dtype)
        try:
            self(example)
        except RuntimeError as error:  # its own code makes float32 tensors
            say(f"Distilling in float32, which is slower ({first_line(error)})")
            self.module, self.dtype = copy.deepcopy(original).to(device), torch.float32

    def precision(self) -> torch.autocast:
        """Within this, a float32 student computes in the teacher's type."""
        return torch.autocast(self.device.type, torch.bfloat16, self.dtype == torch.bfloat16)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return as_logits(self.module(images.to(self.device, self.dtype)), self.kind)
