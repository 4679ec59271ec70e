"""The paper's loss, 0.6·Dice + 0.4·cross-entropy, on the logits and on each decoder stage."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lapformer.nn.interface import Network
from lapformer.nn.layers import channels_first
from lapformer.training.pooling import sum_over_pieces

DICE_WEIGHT = 0.6
SMOOTHING = 1e-5
TEACHER_SHARE = 0.5


class _Sums(torch.autograd.Function):
    """Σp·t, Σp², Σt·log(softmax), Σt² and Σt per class, with the gradient in closed form.

    p is the softmax times the share of the pixel that is counted. The logits are the largest
    tensor of a step, and autograd would pass over them twice as often.
    """

    @staticmethod
    def forward(context: Any, logits: Tensor, targets: Tensor) -> Tensor:
        counted = targets.sum(dim=1, keepdim=True)
        scores = logits.float()
        # Two fused passes take less time than the steps that they have in common.
        likelihood = _dot(scores.log_softmax(dim=1), targets)
        p = scores.softmax(dim=1).mul_(counted)
        area = targets.sum(dim=(2, 3)).sum(dim=0)
        context.save_for_backward(p, targets, counted)
        return torch.stack([_dot(p, targets), _dot(p, p), likelihood, _dot(targets, targets), area])

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor, None]:
        p, targets, counted = context.saved_tensors
        by_overlap, by_squares, by_likelihood = outer[:3, :, None, None]
        # `by_log` is the gradient with respect to the log of the softmax, which is p / counted.
        by_log = (targets * by_overlap).addcmul_(p, 2 * by_squares).mul_(p)
        by_log.addcmul_(targets, by_likelihood)
        total = by_log.sum(dim=1, keepdim=True) / counted.clamp(min=1e-12)
        return by_log.addcmul_(p, total, value=-1), None


def _dot(first: Tensor, second: Tensor) -> Tensor:
    """Σ first·second per class: (B, classes, H, W) twice -> (classes,)."""
    if first.is_cpu:  # as products of matrices, which write no map in between
        return (first.flatten(2)[:, :, None] @ second.flatten(2)[:, :, None].mT).sum(dim=(0, 2, 3))
    return (first * second).sum(dim=(2, 3)).sum(dim=0)


def dice_and_cross_entropy(*scales: tuple[Tensor, Tensor]) -> Tensor:
    """A loss for each pair of logits and targets, both (B, classes, H, W).

    Dice is pooled per class over the whole batch, background included. Targets sum over classes
    to the share of the pixel that counts: 1, or 0 where it is ignored.
    """
    sums = [_Sums.apply(logits, targets) for logits, targets in scales]
    overlap, squares, likelihood, target_squares, area = sum_over_pieces(torch.stack(sums, dim=1))
    dice = (2 * overlap + SMOOTHING) / (squares + target_squares + SMOOTHING)
    cross_entropy = -likelihood.sum(dim=1) / area.sum(dim=1).clamp(min=1)
    return DICE_WEIGHT * (1 - dice.mean(dim=1)) + (1 - DICE_WEIGHT) * cross_entropy


class Objective(nn.Module):
    """The network, the heads that only training uses, and the loss."""

    def __init__(self, network: Network, deep_supervision: float) -> None:
        super().__init__()
        self.network, self.deep_supervision = network, deep_supervision
        self.classes = network.architecture.classes
        self.stages = network.stages if deep_supervision else []
        self.classifiers = nn.ModuleList(nn.Linear(s.width, self.classes) for s in self.stages)

    def forward(self, images: Tensor, labels: Tensor, taught: Tensor | None = None) -> Tensor:
        """`labels` is (B, 1, H, W) of class numbers; any higher number is ignored.
        `taught` holds a teacher's logits."""
        logits, maps, _ = self.network.outputs(images)
        heads = [head(x) for head, x in zip(self.classifiers, maps, strict=False)]
        with torch.autocast(images.device.type, enabled=False):
            numbers = torch.arange(self.classes, device=labels.device, dtype=labels.dtype)
            targets = torch.empty(logits.shape, device=logits.device)
            torch.eq(labels, numbers[:, None, None], out=targets)
            if taught is not None:
                soft = taught.float().softmax(dim=1) * (labels < self.classes)
                targets = targets.lerp(soft, TEACHER_SHARE)
            scales, stride = [(logits, targets)], 1
            for stage, head in zip(self.stages, heads, strict=True):
                targets = F.avg_pool2d(targets, stage.stride // stride, ceil_mode=True)
                stride = stage.stride
                scales.append((channels_first(head).contiguous(), targets))
            losses = dice_and_cross_entropy(*scales)
        return losses[0] + self.deep_supervision * losses[1:].sum()
