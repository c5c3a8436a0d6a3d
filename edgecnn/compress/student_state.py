"""The student that is being taught, on disk, so that an interruption loses little of it."""

from dataclasses import dataclass
from pathlib import Path

from ..networks.weights import State, read_safetensors, safetensors_bytes
from ..support.outputs import Outputs
from .students import Design


@dataclass(frozen=True)
class StudentState:
    path: Path
    outputs: Outputs

    def save(self, design: Design, weights: State, steps: int) -> None:
        metadata = {"design": repr(design), "steps": str(steps)}
        self.outputs.write(self.path, safetensors_bytes(weights, metadata))

    def load(self, design: Design) -> tuple[State, int]:
        """The weights and their steps. There are none if the last student had another design."""
        if self.path.exists():
            weights, metadata = read_safetensors(self.path)
            if metadata.get("design") == repr(design):
                return weights, int(metadata["steps"])
        return {}, 0
