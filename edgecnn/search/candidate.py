"""A recipe says how to make a file. A candidate is that file, with its measurements."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from ..evaluate.budget import FLOATS, Verdict
from ..evaluate.compare import Comparison
from ..evaluate.drop import Drop
from ..runtime.card import lowest
from ..runtime.providers import CPU

if TYPE_CHECKING:
    from ..compress.plan import Plan
    from ..compress.students import Design

# A plain candidate has the source's own layers and weights. A cut one is pruned and factorized.
# A student is another network, which has learnt the same job.
Kind = Literal["plain", "cut", "student"]


@dataclass(frozen=True)
class Recipe:
    """Plain data.

    Attributes:
        precision: fp32, fp16 or int8.
        provider: For int8, the one whose kernels the graph is arranged for.
        skipped_rewrites: For int8, those that timing showed to be slower there.
        float_layers: For int8, the layers that compute in fp32.
        plan: The cuts and the input's scale, if there are any.
        distill_seconds: How long the cut network learns from the source, in all.
        source_precision: The source's own, to which no file can be truer.
        student: The network that stands in for the source, if one does.
    """

    precision: str
    provider: str = CPU.name
    skipped_rewrites: tuple[str, ...] = ()
    float_layers: tuple[str, ...] = ()
    plan: Plan | None = None
    distill_seconds: float = 0.0
    source_precision: str = "fp32"
    student: Design | None = None

    def with_float_layers(self, more: tuple[str, ...]) -> Recipe:
        return replace(self, float_layers=tuple(dict.fromkeys(self.float_layers + more)))

    @property
    def kind(self) -> Kind:
        return "student" if self.student else "cut" if self.plan else "plain"

    @property
    def architecture(self) -> Recipe:
        """What decides the file's speed. Training changes only its weights."""
        return replace(self, distill_seconds=0.0)

    @property
    def exact_precision(self) -> str | None:
        """The precision to which the file should give the source's outputs, if it should at all."""
        return lowest(self.precision, self.source_precision) if self.kind == "plain" else None

    @property
    def needs_statistics(self) -> bool:
        """A float file with the source's weights can be checked by its outputs alone."""
        return self.exact_precision not in FLOATS


@dataclass(frozen=True)
class Candidate:
    """A file, compared with the source on the validation images.

    Attributes:
        estimate: Its drop without labels, which is steadier than one from labels.
        fault: Why it cannot be used whatever its drop, if so.
        int8_share: Of its multiply-adds, from 0 to 1.
        speedup: Over plain export. `aim` is the one that its plan was made for.
        verdict: Set when the search ends, since it depends on how many others were tried.
    """

    name: str
    kind: Kind
    precision: str
    recipe: Recipe
    bytes: int
    comparison: Comparison
    estimate: Drop
    fault: str | None = None
    latency_ms: float | None = None
    speedup: float = 1.0
    aim: float = 1.0
    distilled_steps: int = 0
    verdict: Verdict | None = None
    int8_share: float = 0.0

    def file(self, folder: Path) -> Path:
        return folder / f"{self.name}.onnx"

    def checkpoint(self, folder: Path) -> Path:
        """A plain candidate has none."""
        return folder / f"{self.name}.safetensors"
