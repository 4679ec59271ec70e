"""Muon with AdamW for the fast recipe, and SGD for the paper's, as updates that workers share out.

`torch.optim`'s classes step all their weights at once, and take a second to import the compiler.
Rates are tensors, so that a CUDA graph can read them.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import reduce

import torch
from torch import Tensor
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from lapformer.groups import grouped
from lapformer.training.losses import Objective
from lapformer.training.settings import Settings
from lapformer.training.workers import sum_over_workers

MOMENTUM = 0.9
NEWTON_SCHULZ_STEPS = 3
LINEAR, CUBIC, QUINTIC = 3.4445, -4.7750, 2.0315
NUMBERS_PER_UPDATE = 1 << 20


def orthogonalise(matrices: Tensor, size: Tensor | float = 1.0) -> Tensor:
    """Push the singular values of (n, rows, columns) towards `size`, by Newton–Schulz steps.

    Each multiplies X by a polynomial of its Gram matrix X Xᵀ.
    """
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if is_tall else matrices
    gram = x @ x.mT
    # This bounds the square of the largest singular value, more tightly than X's own norm.
    bound = torch.linalg.matrix_norm(gram, keepdim=True) + 1e-16
    factor = _polynomial(gram.div_(bound))
    pending = factor * bound.rsqrt()  # what X has yet to be multiplied by
    # The next Gram matrix also follows from the last, without X. For a wide X that is
    # much less work, but bf16 is too coarse for it.
    skips_x = x.dtype == torch.float32 and 2 * x.shape[2] > 3 * x.shape[1]
    for _ in range(NEWTON_SCHULZ_STEPS - 1):
        if skips_x:
            gram = factor @ gram @ factor
            factor = _polynomial(gram)
            pending = factor @ pending
        else:
            x = pending @ x
            pending = _polynomial(x @ x.mT)
    pending = pending * size
    return x.mT @ pending.mT if is_tall else pending @ x


def _polynomial(gram: Tensor) -> Tensor:
    result = torch.baddbmm(gram, gram, gram, beta=CUBIC, alpha=QUINTIC)
    result.diagonal(dim1=1, dim2=2).add_(LINEAR)
    return result


class Update(ABC):
    """An optimiser's work on a few weights.

    Attributes:
        state: By name, a tensor for each weight, or one for all of them.
        gradients: (workers, numbers): where each worker puts its gradient of these weights.
        owner: The worker that adds those up and applies them.
    """

    state: dict[str, list[Tensor]]
    gradients: Tensor
    owner: int

    def __init__(self, weights: Sequence[Tensor], rate: Tensor, decay: float) -> None:
        self.weights, self.rate, self.decay = list(weights), rate, decay
        self.sizes = [weight.numel() for weight in weights]

    @abstractmethod
    def apply(self, gradient: Tensor) -> None:
        """`gradient` is flat, and may be overwritten."""

    def cost(self) -> float:
        """Roughly, as so many numbers moved. Calling PyTorch is not free either."""
        return sum(self.sizes) + 3000 * (len(self.weights) + 40)

    def _of_each_weight(self, flat: Tensor) -> list[Tensor]:
        return [x.view_as(w) for x, w in zip(flat.split(self.sizes), self.weights, strict=True)]

    def _zeros(self) -> list[Tensor]:
        return [torch.zeros_like(weight) for weight in self.weights]


class Muon(Update):
    """Orthogonalised Nesterov momentum (Jordan et al., 2024), scaled to AdamW's update size.

    The weights are of one shape. Unlike `torch.optim.Muon`, it takes convolution kernels, and
    computes in bf16 only where that is fast.
    """

    def __init__(self, weights: Sequence[Tensor], rate: Tensor, decay: float, bf16: bool) -> None:
        super().__init__(weights, rate, decay)
        self.momentum = torch.stack(self._zeros()).flatten(2)
        is_large = min(self.momentum.shape[1:]) > 64  # a product in bf16 takes longer to set up
        self.dtype = torch.bfloat16 if bf16 and is_large else torch.float32
        self.state = {"momentum": [self.momentum]}

    def apply(self, gradient: Tensor) -> None:
        stacked = gradient.view_as(self.momentum)
        self.momentum.lerp_(stacked, 1 - MOMENTUM)
        size = self.rate * (0.2 * math.sqrt(max(stacked.shape[1:])))
        updates = orthogonalise(stacked.lerp_(self.momentum, MOMENTUM).to(self.dtype), size)
        updates = updates.float().view(-1, *self.weights[0].shape)
        torch._foreach_mul_(self.weights, 1 - self.rate * self.decay)
        torch._foreach_sub_(self.weights, updates.unbind())

    def cost(self) -> float:
        count, short, long = len(self.momentum), *sorted(self.momentum.shape[1:])
        operations = count * short**2 * (4 * long + 18 * short)
        return super().cost() + operations / 150  # about as many are done while a number is moved


class Adam(Update):
    def __init__(self, weights: Sequence[Tensor], rate: Tensor) -> None:
        super().__init__(weights, rate, decay=0)
        steps = [weight.new_zeros(()) for weight in self.weights]
        self.state = {"exp_avg": self._zeros(), "exp_avg_sq": self._zeros(), "step": steps}

    def apply(self, gradient: Tensor) -> None:
        means, squares, steps = self.state.values()
        adamw(
            *(self.weights, self._of_each_weight(gradient), means, squares, [], steps),
            lr=self.rate,
            beta1=MOMENTUM,
            beta2=0.99,
            eps=1e-8,
            weight_decay=self.decay,
            amsgrad=False,
            maximize=False,
            fused=True,
            capturable=self.rate.is_cuda,
        )


class Sgd(Update):
    def __init__(self, weights: Sequence[Tensor], rate: Tensor, decay: float) -> None:
        super().__init__(weights, rate, decay)
        self.state = {"momentum_buffer": self._zeros()}

    def apply(self, gradient: Tensor) -> None:
        sgd(
            self.weights,
            self._of_each_weight(gradient),
            list(self.state["momentum_buffer"]),
            lr=self.rate,
            momentum=MOMENTUM,
            weight_decay=self.decay,
            dampening=0,
            nesterov=False,
            maximize=False,
            fused=True,
        )


class Optimisers:
    """A recipe's optimisers and their rates.

    Attributes:
        updates: Together they hold each trained weight once. The costliest come first.
    """

    def __init__(self, objective: Objective, settings: Settings, bf16: bool) -> None:
        self.recipe, self.peak_rate = settings.method, settings.learning_rate
        trained = [weight for weight in objective.parameters() if weight.requires_grad]
        self.rate, self.pretrained_rate = trained[0].new_zeros(()), trained[0].new_zeros(())
        self.pretrained_share = settings.pretrained_rate
        decay = settings.weight_decay
        self._optimisers: list[list[Update]]
        if self.recipe.optimiser == "sgd":
            self._optimisers = [[Sgd(run, self.rate, decay) for run in _in_runs(trained)]]
        else:
            matrices = objective.network.hidden_matrices()
            pretrained = [w for w in objective.network.pretrained_parameters() if w.requires_grad]
            taken = {*matrices, *pretrained}
            others = [weight for weight in trained if weight not in taken]
            by_shape = grouped(matrices, lambda weight: weight.shape)
            self._optimisers = [
                [Muon(alike, self.rate, decay, bf16) for alike in by_shape.values()],
                [Adam(run, self.rate) for run in _in_runs(others)],
                [Adam(run, self.pretrained_rate) for run in _in_runs(pretrained)],
            ]
        updates = [update for optimiser in self._optimisers for update in optimiser]
        self.updates = sorted(updates, key=lambda update: -update.cost())

    def schedule(self, step: int, progress: float) -> float:
        """Set the rate for a step that is `progress` (0..1) of the way through the run."""
        rate = self.recipe.rate_share(step, progress) * self.peak_rate
        self.rate.fill_(rate)
        self.pretrained_rate.fill_(rate * self.pretrained_share)
        return rate

    def share_among(self, workers: int) -> list[Tensor]:
        """Give each update an owner, and return the tensors that all the workers must see."""
        loads = [0.0] * workers
        for update in self.updates:
            update.owner = loads.index(min(loads))
            loads[update.owner] += update.cost()
            update.gradients = self.rate.new_zeros(workers, sum(update.sizes))
        gradients = [update.gradients for update in self.updates]
        return [self.rate, self.pretrained_rate, *gradients, *self.state().values()]

    def owners(self) -> dict[Tensor, int]:
        return {weight: update.owner for update in self.updates for weight in update.weights}

    def forget_gradients(self) -> None:
        for update in self.updates:
            for weight in update.weights:
                weight.grad = None

    @torch.no_grad()
    def step(self, worker: int = 0) -> None:
        """Hand this worker's gradients in, and apply the sums of those that it owns."""
        for update in self.updates:
            gradients = [weight.grad.flatten() for weight in update.weights]  # type: ignore[union-attr]
            torch.cat(gradients, out=update.gradients[worker])
        zero = torch.zeros_like(self.rate)
        sum_over_workers(zero)  # only to wait until all have
        owned = [update for update in self.updates if update.owner == worker]
        totals = [reduce(Tensor.add_, update.gradients.unbind()) for update in owned]
        if limit := self.recipe.clip_norm:
            norm = sum_over_workers(sum((total @ total for total in totals), zero)).sqrt()
            scale = (limit / (norm + 1e-6)).clamp(max=1)
            for total in totals:
                total.mul_(scale)
        for update, total in zip(owned, totals, strict=True):
            update.apply(total)

    def state(self) -> dict[str, Tensor]:
        """The tensors themselves, as `optimiser.weight.name`, the first two being numbers."""
        state = {}
        for number, optimiser in enumerate(self._optimisers):
            first = 0
            for update in optimiser:
                for name, tensors in update.state.items():
                    for index, tensor in enumerate(tensors, start=first):
                        state[f"{number}.{index}.{name}"] = tensor
                first += len(update.weights)
        return state

    def restore(self, saved: dict[str, Tensor]) -> None:
        for name, tensor in self.state().items():
            if name in saved:  # a weight that was frozen has no history
                tensor.copy_(saved[name])


def _in_runs(weights: Sequence[Tensor]) -> Iterator[list[Tensor]]:
    """The weights in order, in runs that are small enough to be shared out evenly."""
    run, numbers = [], 0
    for weight in weights:
        run.append(weight)
        numbers += weight.numel()
        if numbers >= NUMBERS_PER_UPDATE:
            yield run
            run, numbers = [], 0
    if run:
        yield run
