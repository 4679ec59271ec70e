"""Muon with AdamW for the fast recipe, SGD for the paper's, and their schedules."""

import math
from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from lapformer.training.losses import Objective
from lapformer.training.settings import Settings

NEWTON_SCHULZ_STEPS = 3


def orthogonalise(matrices: Tensor) -> Tensor:
    """Push the singular values of (n, rows, columns) towards 1, by Newton–Schulz steps."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / (torch.linalg.matrix_norm(x, keepdim=True) + 1e-7)
    for step in range(NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        if not step:  # a tighter bound on the largest singular value, which saves later steps
            bound = torch.linalg.matrix_norm(gram, keepdim=True) + 1e-7
            x, gram = x * bound.rsqrt(), gram / bound
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.7750, alpha=2.0315)
        x = torch.baddbmm(x, polynomial, x, beta=3.4445)
    return x.mT if tall else x


class Muon(torch.optim.Optimizer):
    """Orthogonalised Nesterov momentum (Jordan et al., 2024), scaled to AdamW's update size.

    Unlike `torch.optim.Muon`, it takes convolution kernels, batches matrices of one shape, can be
    captured in a CUDA graph, and computes in bf16 only where that is fast.
    """

    MOMENTUM = 0.9

    def __init__(self, weights: Iterable[Tensor], lr: Tensor, decay: float, bf16: bool) -> None:
        by_shape = defaultdict(list)
        for weight in weights:
            by_shape[weight.shape].append(weight)
        super().__init__([{"params": group} for group in by_shape.values()], {})
        self.lr, self.decay = lr, decay
        self.dtype = torch.bfloat16 if bf16 else torch.float32

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        shrink = 1 - self.lr * self.decay
        for group in self.param_groups:
            weights = group["params"]
            gradients = torch.stack([weight.grad for weight in weights]).flatten(2)
            state = self.state[weights[0]]
            if not state:
                state["momentum"] = torch.zeros_like(gradients)
            momentum = state["momentum"].lerp_(gradients, 1 - self.MOMENTUM)
            updates = orthogonalise(gradients.lerp_(momentum, self.MOMENTUM).to(self.dtype))
            size = self.lr * (0.2 * math.sqrt(max(updates.shape[1:])))
            updates = torch.mul(updates, size, out=gradients).view(-1, *weights[0].shape)
            torch._foreach_mul_(weights, shrink)
            torch._foreach_sub_(weights, updates.unbind())


class Optimisers:
    """A recipe's optimisers behind one step. The rate is a tensor, so a CUDA graph can read it."""

    def __init__(self, objective: Objective, settings: Settings, bf16: bool) -> None:
        self.recipe, self.peak_rate = settings.method, settings.learning_rate
        self.parameters = [weight for weight in objective.parameters() if weight.requires_grad]
        device = self.parameters[0].device
        self.rate = torch.zeros((), device=device)
        self.pretrained_rate = torch.zeros((), device=device)
        self.pretrained_share = settings.pretrained_rate
        decay = settings.weight_decay
        self.all: list[torch.optim.Optimizer]
        if self.recipe.optimiser == "sgd":
            self.all = [
                torch.optim.SGD(self.parameters, self.rate, 0.9, weight_decay=decay, fused=True)
            ]
            return

        def adam(weights: list[nn.Parameter], rate: Tensor) -> torch.optim.Optimizer:
            on_cuda = device.type == "cuda"
            return torch.optim.AdamW(
                weights, rate, (0.9, 0.99), weight_decay=0, fused=True, capturable=on_cuda
            )

        matrices = objective.network.hidden_matrices()
        pretrained = [w for w in objective.network.pretrained_parameters() if w.requires_grad]
        taken = {*matrices, *pretrained}
        others = [weight for weight in self.parameters if weight not in taken]
        self.all = [Muon(matrices, self.rate, decay, bf16), adam(others, self.rate)]
        if pretrained:
            self.all.append(adam(pretrained, self.pretrained_rate))

    def schedule(self, step: int, progress: float) -> float:
        """Set the rate for a step that is `progress` (0..1) of the way through the run."""
        rate = self.recipe.rate_share(step, progress) * self.peak_rate
        self.rate.fill_(rate)
        self.pretrained_rate.fill_(rate * self.pretrained_share)
        return rate

    def step(self) -> None:
        if limit := self.recipe.clip_norm:
            nn.utils.clip_grad_norm_(self.parameters, limit, foreach=self.rate.device.type != "mps")
        for optimiser in self.all:
            optimiser.step()

    def state(self) -> dict[str, Tensor]:
        return {
            f"{number}.{index}.{key}": value
            for number, optimiser in enumerate(self.all)
            for index, entries in optimiser.state_dict()["state"].items()
            for key, value in entries.items()
        }

    def restore(self, state: dict[str, Tensor]) -> None:
        for name, value in state.items():
            number, index, key = name.split(".")
            optimiser = self.all[int(number)]
            weights = [weight for group in optimiser.param_groups for weight in group["params"]]
            optimiser.state[weights[int(index)]][key] = value.to(self.rate.device, copy=True)
