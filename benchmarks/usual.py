"""The usual route from labelled photos to a small model: MobileNetV3-Large, made in two ways."""

import numpy as np
import timm
import torch
from PIL import Image
from torch.nn import functional
from torchvision import transforms

from edgecnn.data.pixels import Pixels
from edgecnn.training.examples import image_batches
from edgecnn.training.probe import fit_softmax, out_of_fold

NAME = "mobilenetv3_large_100.ra_in1k"
DESCRIPTION = {
    "size": 224,
    "resize": 256,
    "interpolation": "bicubic",
    "mean": (0.485, 0.456, 0.406),
    "std": (0.229, 0.224, 0.225),
}
STEPS, BATCH, RATE, SMOOTHING = 250, 32, 1e-3, 0.1  # as in the tutorials
PICTURE_WEIGHTS = (0.05, 0.2, 1, 5, 25)  # against the head's penalty; cross-validation picks one


def pretrained(classes, name=NAME):
    module = timm.create_model(name, pretrained=True, num_classes=classes)
    return module.to(memory_format=torch.channels_last)


def fine_tuned(dataset, card, seed, name=NAME):
    """Every layer, with AdamW in one cycle, random resized crops, flips and label smoothing."""
    torch.manual_seed(seed)
    module, rule = pretrained(len(card.labels), name).train(), card.preprocessing
    augment = transforms.Compose(
        [
            transforms.RandomResizedCrop(rule.height),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
            transforms.Normalize(rule.mean, rule.std),
        ]
    )
    optimizer = torch.optim.AdamW(module.parameters(), RATE)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, RATE, total_steps=STEPS)
    epochs = STEPS * BATCH // len(dataset) + 1
    order = torch.cat([torch.randperm(len(dataset)) for _ in range(epochs)])
    for rows in order[: STEPS * BATCH].view(STEPS, BATCH).numpy():
        images = torch.stack([augment(Image.open(x).convert("RGB")) for x in dataset.images[rows]])
        logits = module(images.contiguous(memory_format=torch.channels_last))
        labels = torch.from_numpy(dataset.labels[rows])
        functional.cross_entropy(logits, labels, label_smoothing=SMOOTHING).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    return module


def linear_head(dataset, card, seed):
    """Logistic regression on the frozen features, which has nothing random in it."""
    module, labels = pretrained(0).eval(), torch.from_numpy(dataset.labels)
    batches = np.array_split(np.arange(len(dataset)), len(dataset) // 16 + 1)
    with torch.no_grad():
        images = image_batches(Pixels(dataset, card.preprocessing), torch.device("cpu"), batches)
        features = torch.cat(list(map(module, images)))
    answers = functional.one_hot(labels, len(card.labels)).float()

    def held_out_loss(weights):
        return functional.nll_loss(out_of_fold(features, answers, weights).log(), labels)

    weights = min(
        (torch.full((len(labels),), float(x)) for x in PICTURE_WEIGHTS), key=held_out_loss
    )
    module.classifier = fit_softmax(features, answers, weights)
    return module


METHODS = {"the usual recipe": fine_tuned, "a linear head": linear_head}
