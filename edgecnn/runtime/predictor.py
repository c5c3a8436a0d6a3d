"""The predictor that apps embed."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from .card import KEY, Card
from .cpu import CpuEngine
from .errors import ImageError, ModelError, ProviderError, check_choice, check_count
from .images import ImageLike
from .preprocess import normalize, preprocess
from .probe import SelfCheck, self_check
from .result import Result, to_probabilities
from .session import MAX_BATCH, MAX_THREADS, PROVIDERS, ModelLike, model_name

if TYPE_CHECKING:
    from .cuda import CudaEngine

_UINT8 = np.dtype(np.uint8)


class Predictor:
    """Classifies images with a model file from `edgecnn export`.

    Args:
        model: The file's path, or its bytes.
        provider: ``"cpu"`` or ``"cuda"``. CUDA raises `ProviderError` rather than use the CPU.
        threads: CPU threads for inference. By default, the cores that the process may use, or
            one for single images on a very small model.
        color: The channel order of colour arrays, ``"rgb"`` or ``"bgr"``.
        max_batch: The most images that go to ONNX Runtime at once. Larger batches are split.
    """

    def __init__(
        self,
        model: ModelLike,
        provider: str = "cpu",
        threads: int | None = None,
        *,
        color: str | None = None,
        max_batch: int | None = None,
    ) -> None:
        check_choice("provider", provider, tuple(PROVIDERS))
        check_choice("color", color, (None, "rgb", "bgr"))
        if threads is not None:
            check_count("threads", threads, MAX_THREADS)
        if max_batch is not None:
            check_count("max_batch", max_batch, MAX_BATCH)
        self.name, self.provider, self._color = model_name(model), provider, color
        self.engine: CpuEngine | CudaEngine
        if provider == "cuda":
            from . import cuda

            self.engine = cuda.CudaEngine(model)
        else:
            self.engine = CpuEngine(model, threads)
        self.card = self._read_card()
        rule = self.card.preprocessing
        # ONNX Runtime keeps the memory of the largest batch it has seen.
        self.max_batch = max_batch or rule.batch
        self._shape, self._takes_floats = rule.shape, self.card.input == "float-nchw"
        if not isinstance(self.engine, CpuEngine):
            self._start_cuda(self.engine)

    def _read_card(self) -> Card:
        session = self.engine.session
        text = session.get_modelmeta().custom_metadata_map.get(KEY)
        if text is None:
            raise ModelError(
                f"{self.name}: it has no model card. Give it one with `edgecnn export FILE.onnx`."
            )
        card = Card.from_json(text, self.name)
        height, width, channels = card.preprocessing.shape
        expected = {
            "uint8-nhwc": ("tensor(uint8)", [height, width, channels]),
            "float-nchw": ("tensor(float)", [channels, height, width]),
        }[card.input]
        if [(spec.type, spec.shape[1:]) for spec in session.get_inputs()] != [expected]:
            raise ModelError(f"{self.name}: its model card does not describe the model's input")
        shape = session.get_outputs()[0].shape
        if len(shape) == 2 and isinstance(shape[1], int):
            card.check_outputs(shape[1], self.name)
        return card

    def _start_cuda(self, engine: CudaEngine) -> None:
        if self.card.precision == "int8":
            raise ProviderError(
                f"{self.name}: the CUDA provider has no int8 convolution. Use an fp16 file, from "
                "`edgecnn export --provider cuda`."
            )
        engine.full_batch = self.max_batch
        self.run(np.zeros((1, *self._shape), np.uint8))  # fail now, not at the first picture

    def predict(self, image: ImageLike, *, color: str | None = None) -> Result:
        """Classify one picture of any size: a path, bytes, open file, PIL image or uint8 array."""
        return self._results(self.preprocess(image, color=color)[None])[0]

    def predict_batch(
        self, images: Iterable[ImageLike], *, color: str | None = None
    ) -> list[Result]:
        """Classify many pictures. The results are in the same order."""
        if isinstance(images, str | bytes) or not isinstance(images, Iterable):
            raise ImageError("predict_batch takes a list of images; for one image, use predict")
        pixels = (self.preprocess(image, color=color) for image in images)
        results = []
        while chunk := list(islice(pixels, self.max_batch)):
            results += self._results(np.stack(chunk))
        return results

    def preprocess(self, image: ImageLike, *, color: str | None = None) -> np.ndarray:
        """The uint8 ``[height, width, channels]`` pixels that the model sees for `image`."""
        return preprocess(image, self.card.preprocessing, color or self._color)

    def run(self, pixels: np.ndarray) -> np.ndarray:
        """The bare model: a uint8 ``[batch, height, width, channels]`` array to float32 outputs."""
        if getattr(pixels, "dtype", None) != _UINT8 or pixels.shape[1:] != self._shape:
            raise self._wrong_pixels(pixels)
        if len(pixels) > self.max_batch:
            starts = range(0, len(pixels), self.max_batch)
            return np.concatenate([self.run(pixels[i : i + self.max_batch]) for i in starts])
        if not len(pixels):
            raise self._wrong_pixels(pixels)
        if self._takes_floats:
            pixels = normalize(pixels, self.card.preprocessing)
        return self.engine.run(pixels)

    def self_check(self) -> SelfCheck:
        """Check, with no data, that this machine gets the answer that the file got at export."""
        return self_check(self)

    def _results(self, pixels: np.ndarray) -> list[Result]:
        outputs = self.run(pixels)
        if not np.isfinite(outputs).all():
            raise ModelError(f"{self.name}: the model's output holds NaN or infinity")
        rows = to_probabilities(outputs, self.card.output)
        return [Result(row, self.card.labels) for row in rows]

    def _wrong_pixels(self, pixels: object) -> ImageError:
        is_array = isinstance(pixels, np.ndarray)
        got = f"{pixels.dtype} {list(pixels.shape)}" if is_array else type(pixels).__name__
        return ImageError(
            f"run takes a uint8 array of shape [batch, {', '.join(map(str, self._shape))}]; "
            f"got {got}. predict takes pictures of any size."
        )
