"""What a pretrained student learns from a batch: the teacher's view of it, and some labels.

Matching the teacher's tokens teaches far more from a picture than its answer does. Left at that, a
student forgets all but its few classes, and then finds every foreign picture familiar. So its last
features are also anchored to what they were, and its weights are pulled back to where they began.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ..runtime.card import Preprocessing
from .probe import fit_ridge
from .teacher import soft_loss
from .views import ViewBank, Views

# Against the answers. These gave the best held-out loss on photos of flowers and of waste.
_TOKEN_WEIGHT, _SUMMARY_WEIGHT, _ANCHOR_WEIGHT = 2.0, 2.0, 2.0
_LABEL_WEIGHT, _SMOOTHING = 4.0, 0.05  # an image with a label counts about as one with tokens does
_HEAD_RATE = 50  # times the body's, and then by the size of each head's own weights
_ADAM_BETAS = 0.9, 0.99
_PULL = 6  # times the rate: what the pictures do not keep asking for fades within 300 steps
_RIDGE_VIEWS, _RIDGE_MAPS, _BATCH = 1536, 256, 32  # a map has dozens of cells to fit on
_LEAST_VARIANCE = 1e-3  # of the mean one, for directions that the teacher hardly uses


class Batch(NamedTuple):
    """`views` have a patch of this `share` from their neighbours. `images` have `answers`."""

    views: Views
    share: float
    images: torch.Tensor
    answers: torch.Tensor


class Imitation(nn.Module):
    """The student with heads that predict the teacher. Calling it gives a batch's loss.

    Args:
        student: A timm MobileNet, which gets a new classifier.
        original: The same as it was published, whose last layers turn a map into the anchor.
        teacher_head: Makes the teacher's logits from a view's evidence.
        caution: From 1, for a few pictures, down to 0: how firmly the student is held back.
    """

    def __init__(
        self, student: Any, original: Any, teacher_head: nn.Linear, caution: float
    ) -> None:
        super().__init__()
        self.student, self._caution = student, caution
        self._original, self._teacher_head = original.requires_grad_(False), teacher_head
        teacher_head.requires_grad_(False)
        self._starts = nn.ParameterList(_fixed(weights) for weights in self._body())

    @torch.no_grad()
    def fit_heads(self, bank: ViewBank, rule: Preprocessing, random: np.random.Generator) -> None:
        """Start each head at its best for the body as it is, so that none disturbs the body."""
        self.eval()
        rows, found = random.permutation(len(bank))[:_RIDGE_VIEWS], []
        for start in range(0, len(rows), _BATCH):
            views = bank.take(rows[start : start + _BATCH], rule)
            maps = self.student.forward_features(views.pixels)
            features = self.student.forward_head(maps, pre_logits=True)
            logits = self._teacher_head(views.evidence())
            kept = slice(None if start < _RIDGE_MAPS else 0)
            cells, tokens = (
                x[kept].flatten(0, 2) for x in (maps.permute(0, 2, 3, 1), views.tokens)
            )
            found.append((cells, tokens, features, views.summaries, views.anchors, logits))
        cells, tokens, features, summaries, anchors, logits = map(
            torch.cat, zip(*found, strict=True)
        )
        class_tokens = summaries.chunk(2, 1)[0]
        self._token_target, self._summary_target = map(_half_whitening, (tokens, class_tokens))
        self._token_head = fit_ridge(cells, self._token_target(tokens))
        self._summary_head = fit_ridge(features, self._summary_target(class_tokens))
        self.student.classifier = fit_ridge(features, logits)
        self._anchor_variance = _fixed(anchors.var(0, correction=0).mean() + 1e-12)

    def start_learning(self) -> list[torch.optim.Optimizer]:
        """Put the norms that learn into training mode, and return the optimizers."""
        for part in self.student.modules():
            part.training = isinstance(part, nn.BatchNorm2d) and part.weight.requires_grad
        groups: list[dict[str, Any]] = [{"params": self._body()}]
        for head in (self._token_head, self._summary_head, self.student.classifier):
            size = head.weight.detach().square().mean().sqrt().item()
            groups.append({"params": list(head.parameters()), "scale": _HEAD_RATE * size})
        adam = torch.optim.Adam(groups, 0, _ADAM_BETAS, fused=True)
        return [adam, _Pull(self._body(), self._starts, _PULL * self._caution)]

    def forward(self, batch: Batch) -> torch.Tensor:
        views, count = batch.views, len(batch.views.pixels)

        def mixed(targets: torch.Tensor) -> torch.Tensor:
            return targets.lerp(targets.roll(1, 0), batch.share)

        maps = self.student.forward_features(torch.cat([views.pixels, batch.images]))
        features = self.student.forward_head(maps, pre_logits=True)
        anchored = self._original.forward_head(maps[:count], pre_logits=True).float()
        tokens = self._token_head(maps[:count].permute(0, 2, 3, 1)).float()
        token_loss = functional.mse_loss(tokens, self._token_target(views.tokens).float())
        with torch.autocast(maps.device.type, enabled=False):  # logits need more than 8 bits
            features = features.float()
            logits = self.student.classifier(features)
            summaries = self._summary_target(mixed(views.summaries).chunk(2, 1)[0])
            summary_loss = functional.mse_loss(self._summary_head(features[:count]), summaries)
            anchor_loss = functional.mse_loss(anchored, mixed(views.anchors))
            from_views = (
                soft_loss(logits[:count], self._teacher_head(views.evidence()), mixed)
                + _TOKEN_WEIGHT * token_loss
                + _SUMMARY_WEIGHT * summary_loss
                + _ANCHOR_WEIGHT * self._caution * anchor_loss / self._anchor_variance
            )
            from_labels = _LABEL_WEIGHT * functional.cross_entropy(
                logits[count:], batch.answers, label_smoothing=_SMOOTHING
            )
        return from_views.lerp(from_labels, len(batch.images) / len(logits))

    def _body(self) -> list[nn.Parameter]:
        return [weights for weights in self.student.blocks.parameters() if weights.requires_grad]


class _Pull(torch.optim.Optimizer):
    """Weight decay towards the pretrained weights in place of zero (L2-SP, by Li et al.)."""

    def __init__(self, weights: list[nn.Parameter], starts: Iterable[Any], strength: float) -> None:
        super().__init__([{"params": weights, "scale": strength}], {"lr": 0})
        self._starts = list(starts)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        [group] = self.param_groups
        for weights, start in zip(group["params"], self._starts, strict=True):
            weights.lerp_(start, group["lr"])


def _half_whitening(rows: torch.Tensor) -> nn.Linear:
    """Halfway to equal variances, so that a few strong directions are not all that is learnt."""
    mean = rows.mean(0)
    variances, directions = torch.linalg.eigh((rows - mean).T.cov(correction=0).cpu())
    variances = variances.clamp(min=0) + _LEAST_VARIANCE * variances.mean() + 1e-12
    matrix = (directions * variances**-0.25 / variances.sqrt().mean().sqrt()).T.to(rows.device)
    layer = nn.Linear(len(matrix), len(matrix), device="meta")
    layer.weight, layer.bias = _fixed(matrix), _fixed(-matrix @ mean)
    return layer


def _fixed(tensor: torch.Tensor) -> nn.Parameter:
    """As a parameter, all processes get the first one's."""
    return nn.Parameter(tensor.detach().clone(), requires_grad=False)
