"""What a pretrained student learns from a batch: the teacher's view of it, and some labels.

A few hundred answers teach little, so the student also learns which class each cell of its last map
shows, and the teacher's tokens there. Left at that, it forgets all but its few classes, and then
finds every foreign picture familiar. So its last features are anchored to what they were, and its
weights are pulled back to where they began.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ..runtime.card import Preprocessing
from .examples import normalized
from .probe import dense, fit_ridge, fit_softmax
from .teacher import soft_loss, softened
from .variations import Varied
from .views import ViewBank, Views

# Against the answer's. Of all these, the cells' classes do most: three points on held-out flowers.
_CELL_WEIGHT, _TOKEN_WEIGHT, _SUMMARY_WEIGHT, _ANCHOR_WEIGHT = 4.0, 2.0, 2.0, 2.0
_LABEL_WEIGHT, _SMOOTHING = 4.0, 0.05  # an image with a label counts about as one with tokens does
_HEAD_RATE = 40  # times the body's, and then by the size of each head's own weights
_ADAM_BETAS = 0.9, 0.99
_PULL = 8  # times the rate. A weaker pull let over twice as many foreign photos through.
_FITTED_CELLS, _PICTURES_PER_CELL = 24_000, 0.2  # cells of one view say much the same
_RIDGE_VIEWS, _RIDGE_MAPS, _BATCH = 1536, 256, 32  # a map has dozens of cells to fit on
_LEAST_VARIANCE = 1e-3  # of the mean one, for directions that the teacher hardly uses


class Batch(NamedTuple):
    """`varied` is made from `views`. `labelled` has more pixels, which come with `answers`."""

    views: Views
    varied: Varied
    labelled: torch.Tensor
    answers: torch.Tensor


class Imitation(nn.Module):
    """The student with heads that predict the teacher. Calling it gives a batch's loss.

    Args:
        student: A timm MobileNet, which gets a new classifier.
        original: The same as it was published, whose last layers turn a map into the anchor.
        rule: How the student takes its pictures.
        teacher_head: Makes the teacher's logits from a view's evidence.
        caution: From 1, for a few pictures, down to 0: how firmly the student is held back.
    """

    def __init__(
        self,
        student: Any,
        original: Any,
        rule: Preprocessing,
        teacher_head: nn.Linear,
        caution: float,
    ) -> None:
        super().__init__()
        self.student, self._rule, self._caution = student, rule, caution
        self._original, self._teacher_head = original.requires_grad_(False), teacher_head
        teacher_head.requires_grad_(False)
        self._starts = nn.ParameterList(_fixed(weights) for weights in self._body())

    @torch.no_grad()
    def fit_heads(self, bank: ViewBank, random: np.random.Generator) -> None:
        """Start each head at its best for the body as it is, so that none disturbs the body."""
        self.eval()
        rows, found = random.permutation(len(bank))[:_RIDGE_VIEWS], []
        for start in range(0, len(rows), _BATCH):
            views = bank.take(rows[start : start + _BATCH], self._rule)
            maps = self.student.forward_features(normalized(views.pixels, self._rule))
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
        self._cell_teacher = self._fit_cell_teacher(bank, random).requires_grad_(False)
        self._cell_head = fit_ridge(cells, self._cell_teacher(tokens))
        self._summary_head = fit_ridge(features, self._summary_target(class_tokens))
        self.student.classifier = fit_ridge(features, logits)
        self._anchor_variance = _fixed(anchors.var(0, correction=0).mean() + 1e-12)

    def start_learning(self) -> list[torch.optim.Optimizer]:
        """Put the norms that learn into training mode, and return the optimizers."""
        for part in self.student.modules():
            part.training = isinstance(part, nn.BatchNorm2d) and part.weight.requires_grad
        groups: list[dict[str, Any]] = [{"params": self._body()}]
        for head in (
            self._cell_head,
            self._token_head,
            self._summary_head,
            self.student.classifier,
        ):
            size = head.weight.detach().square().mean().sqrt().item()
            groups.append({"params": list(head.parameters()), "scale": _HEAD_RATE * size})
        adam = torch.optim.Adam(groups, 0, _ADAM_BETAS, fused=True)
        return [adam, _Pull(self._body(), self._starts, _PULL * self._caution)]

    def forward(self, batch: Batch) -> torch.Tensor:
        pixels, count = torch.cat([batch.varied.pixels, batch.labelled]), len(batch.varied.pixels)
        maps = self.student.forward_features(normalized(pixels, self._rule))
        features = self.student.forward_head(maps, pre_logits=True).float()
        anchored = self._original.forward_head(maps[:count], pre_logits=True).float()
        cells = maps[:count].permute(0, 2, 3, 1).flatten(0, 2)
        tokens = self._token_head(cells).float()
        with torch.autocast(maps.device.type, enabled=False):  # logits need more than 8 bits
            logits = self.student.classifier(features)
            from_views = (
                self._cell_loss(batch.varied, self._cell_head(cells.float()), tokens)
                + self._image_loss(batch, logits[:count], features[:count])
                + self._anchor_loss(batch, anchored)
            )
            from_labels = _LABEL_WEIGHT * functional.cross_entropy(
                logits[count:], batch.answers, label_smoothing=_SMOOTHING
            )
        return from_views.lerp(from_labels, len(batch.labelled) / len(logits))

    def _cell_loss(
        self, varied: Varied, logits: torch.Tensor, tokens: torch.Tensor
    ) -> torch.Tensor:
        wanted = varied.tokens.flatten(0, 2)
        classes = soft_loss(logits, softened(self._cell_teacher(wanted)))
        return _CELL_WEIGHT * classes + _TOKEN_WEIGHT * functional.mse_loss(
            tokens, self._token_target(wanted)
        )

    def _image_loss(
        self, batch: Batch, logits: torch.Tensor, features: torch.Tensor
    ) -> torch.Tensor:
        views, shares = batch.views, batch.varied.shares
        answers = shares @ softened(self._teacher_head(views.evidence()))
        summaries = self._summary_target(shares @ views.summaries.chunk(2, 1)[0])
        summary_loss = functional.mse_loss(self._summary_head(features), summaries)
        return soft_loss(logits, answers) + _SUMMARY_WEIGHT * summary_loss

    def _anchor_loss(self, batch: Batch, anchored: torch.Tensor) -> torch.Tensor:
        """The pretrained network would have seen something else in a mosaic or a turned view."""
        errors = (anchored - batch.varied.shares @ batch.views.anchors).square().mean(1)
        is_natural = batch.varied.is_natural
        loss = (errors * is_natural).sum() / is_natural.sum().clamp(min=1) / self._anchor_variance
        return _ANCHOR_WEIGHT * self._caution * loss

    def _fit_cell_teacher(self, bank: ViewBank, random: np.random.Generator) -> nn.Linear:
        """Each token is taken to show its view's class. Background then comes out as a toss-up."""
        views, device = bank.views, self._teacher_head.weight.device
        tokens = views.tokens.flatten(0, 2)
        drawn = torch.from_numpy(random.permutation(len(tokens))[:_FITTED_CELLS])
        answers = self._teacher_head(views.evidence().to(device).float()).softmax(1)
        answers = answers[drawn // (len(tokens) // len(answers))]
        weights = answers.new_full((len(drawn),), _PICTURES_PER_CELL)
        return fit_softmax(tokens[drawn].to(device).float(), answers, weights)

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
    # Few pictures leave most variances at zero, on which the solver can fail in single precision.
    variances, directions = torch.linalg.eigh((rows - mean).cpu().double().T.cov(correction=0))
    variances = variances.clamp(min=0) + _LEAST_VARIANCE * variances.mean() + 1e-12
    matrix = (directions * variances**-0.25 / variances.sqrt().mean().sqrt()).T.to(rows)
    return dense(matrix, torch.zeros_like(mean), mean).requires_grad_(False)


def _fixed(tensor: torch.Tensor) -> nn.Parameter:
    """As a parameter, all processes get the first one's."""
    return nn.Parameter(tensor.detach().clone(), requires_grad=False)
