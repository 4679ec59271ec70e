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
    """Σp·t, Σp² and Σt·log p per class, with the gradient in closed form.

    The logits are the largest tensor of a step, and autograd would pass over them twice as often.
    """

    @staticmethod
    def forward(context: Any, logits: Tensor, targets: Tensor, counted: Tensor) -> Tensor:
        logs = logits.log_softmax(dim=1, dtype=torch.float32)
        p = logs.exp().mul_(counted)
        context.save_for_backward(p, targets)
        likelihood = _per_class(logs.mul_(targets))
        overlap = _per_class(torch.mul(p, targets))
        return torch.stack([overlap, _per_class(p.square()), likelihood])

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor, None, None]:
        p, targets = context.saved_tensors
        by_overlap, by_squares, by_likelihood = outer[..., None, None]
        # `by_log` is the gradient with respect to log p.
        by_log = (targets * by_overlap).addcmul_(p, 2 * by_squares).mul_(p)
        by_log.addcmul_(targets, by_likelihood)
        return by_log.addcmul_(p, -by_log.sum(dim=1, keepdim=True)), None, None


def _per_class(x: Tensor) -> Tensor:
    return x.sum(dim=(2, 3)).sum(dim=0)


def dice_and_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """Dice is pooled per class over the batch (of all ranks), background included.

    Both are (B, classes, H, W). Targets sum to 1 over classes, or to 0 where a pixel is ignored.
    """
    counted = targets.sum(dim=1, keepdim=True)
    constants = torch.stack([_per_class(targets.square()), _per_class(targets)])
    sums = sum_over_pieces(torch.cat([_Sums.apply(logits, targets, counted), constants]))
    overlap, squares, likelihood, target_squares, area = sums
    dice = (2 * overlap + SMOOTHING) / (squares + target_squares + SMOOTHING)
    cross_entropy = -likelihood.sum() / area.sum().clamp(min=1)
    return DICE_WEIGHT * (1 - dice.mean()) + (1 - DICE_WEIGHT) * cross_entropy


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
            targets = (labels == numbers[:, None, None]).float()
            if taught is not None:
                soft = taught.float().softmax(dim=1) * (labels < self.classes)
                targets = targets.lerp(soft, TEACHER_SHARE)
            loss = dice_and_cross_entropy(logits, targets)
            stride = 1
            for stage, head in zip(self.stages, heads, strict=True):
                targets = F.avg_pool2d(targets, stage.stride // stride, ceil_mode=True)
                stride = stage.stride
                coarse = dice_and_cross_entropy(channels_first(head).contiguous(), targets)
                loss = loss + self.deep_supervision * coarse
        return loss
