"""Training that cannot leave a network worse than it found it."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import nn

# Of the way from the old weights to the new. Half of it often wins where images are few.
_SHARES_KEPT = 0.0, 0.5, 1.0


@contextmanager
def never_worse(module: nn.Module, held_out_loss: Callable[[], torch.Tensor]) -> Iterator[None]:
    """Keep as much of what `module` learns within the block as gives the lowest loss."""
    learning = [weights for weights in module.parameters() if weights.requires_grad]
    before = [weights.detach().clone() for weights in learning]
    yield
    after = [weights.detach().clone() for weights in learning]

    def keep(share: float) -> None:
        for weights, old, new in zip(learning, before, after, strict=True):
            weights.copy_(old.lerp(new, share) if share else old)  # `new` may not be finite

    def loss_at(share: float) -> float:
        keep(share)
        return held_out_loss().nan_to_num(math.inf).item()

    with torch.no_grad():
        keep(min(_SHARES_KEPT, key=loss_at))
