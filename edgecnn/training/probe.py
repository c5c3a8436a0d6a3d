"""Dense layers that are fitted to fixed features in one go."""

import torch
from torch import nn
from torch.nn import functional

_LEAST_STD = 0.1  # of the mean one, which keeps a nearly dead feature from being blown up
# The weights' squares count for this much against the pictures' summed losses. Anything from 1 to
# 600 gave DINOv2 the same accuracy on 640 photos.
_PRIOR = 20
_ITERATIONS = 60  # of L-BFGS, which bounds the time of a fit
_HISTORY = 10  # its default of 100 takes hundreds of megabytes for 200 classes
_RIDGE = 0.1  # of the features' mean variance
_FOLDS = 4


def standardization(features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The mean and the spread that condition a fit."""
    std = features.std(0, correction=0)
    return features.mean(0), std.clamp(min=_LEAST_STD * std.mean().item() + 1e-12)


def fit_softmax(features: torch.Tensor, answers: torch.Tensor, weights: torch.Tensor) -> nn.Linear:
    """Logistic regression. `answers` are probabilities, and `weights` count pictures."""
    mean, std = standardization(features)
    rows = (features - mean) / std
    matrix = rows.new_zeros(answers.shape[1], rows.shape[1], requires_grad=True)
    bias = rows.new_zeros(answers.shape[1], requires_grad=True)
    search = torch.optim.LBFGS(
        [matrix, bias], max_iter=_ITERATIONS, history_size=_HISTORY, line_search_fn="strong_wolfe"
    )

    def loss_with_gradients() -> torch.Tensor:
        search.zero_grad()
        logits = functional.linear(rows, matrix, bias)
        total = weights @ functional.cross_entropy(logits, answers, reduction="none")
        squares = matrix.square().sum() + bias.square().sum() / _PRIOR  # finite for an absent class
        loss = (total + _PRIOR / 2 * squares) / weights.sum()
        loss.backward()
        return loss

    search.step(loss_with_gradients)
    return dense(matrix.detach() / std, bias.detach(), mean)


@torch.no_grad()
def out_of_fold(
    features: torch.Tensor, answers: torch.Tensor, weights: torch.Tensor
) -> torch.Tensor:
    """Each row's probabilities from a fit that has not seen it."""
    by_class = answers.argmax(1).argsort(stable=True)
    found = torch.empty_like(answers)
    for fold in range(min(_FOLDS, len(answers))):
        is_out = torch.zeros_like(weights, dtype=torch.bool)
        is_out[by_class[fold::_FOLDS]] = True
        head = fit_softmax(features[~is_out], answers[~is_out], weights[~is_out])
        found[is_out] = head(features[is_out]).softmax(1)
    return found


def fit_ridge(features: torch.Tensor, targets: torch.Tensor) -> nn.Linear:
    """Least squares, with small weights preferred."""
    mean, target_mean = features.mean(0), targets.mean(0)
    rows = features - mean
    gram = rows.T @ rows
    gram.diagonal().add_(_RIDGE * gram.diagonal().mean() + 1e-12)
    return dense(torch.linalg.solve(gram, rows.T @ (targets - target_mean)).T, target_mean, mean)


def dense(matrix: torch.Tensor, bias: torch.Tensor, mean: torch.Tensor) -> nn.Linear:
    """The layer that computes ``matrix @ (x - mean) + bias``."""
    layer = nn.Linear(matrix.shape[1], len(matrix), device="meta")
    layer.weight, layer.bias = nn.Parameter(matrix.contiguous()), nn.Parameter(bias - matrix @ mean)
    return layer
