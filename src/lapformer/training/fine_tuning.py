"""Starting from another model's weights, also where the classes or channels differ."""

import torch
from torch import Tensor

from lapformer.model.spec import ModelSpec
from lapformer.model.store import Model
from lapformer.nn.network import LaplacianFormer


def inherit_weights(network: LaplacianFormer, spec: ModelSpec, source: Model) -> None:
    state, inherited = network.state_dict(), source.network().state_dict()
    first = "stem.0.conv.weight" if network.stem else "encoder.0.embedding.conv.weight"
    inherited[first] = torch.einsum("oihw,ij->ojhw", inherited[first], _inputs(source.spec, spec))

    # Classes that share a name keep their rows; new ones start afresh.
    before = ["", *(name.casefold() for name in source.spec.classes.values())]
    now = ["", *(name.casefold() for name in spec.classes.values())]
    for name in ("head.classifier.weight", "head.classifier.bias"):
        old = inherited[name].unflatten(0, (-1, len(before)))
        new = state[name].unflatten(0, (-1, len(now))).clone()
        for row, label in enumerate(now):
            if label in before:
                new[:, row] = old[:, before.index(label)]
        inherited[name] = new.flatten(0, 1)
    network.load_state_dict(inherited)


def _inputs(before: ModelSpec, now: ModelSpec) -> Tensor:
    """(old, new): each old input as a mix of new ones, by nearest slice and same channel."""
    old, new = before.preprocessing, now.preprocessing
    distances = (torch.tensor(old.neighbours)[:, None] - torch.tensor(new.neighbours)).abs()
    slices = (distances == distances.amin(dim=1, keepdim=True)).float()
    counts = len(old.windows), len(new.windows)
    channels = torch.eye(counts[0]) if counts[0] == counts[1] else torch.ones(counts)
    mix = torch.kron(slices, channels)
    return mix / mix.sum(dim=1, keepdim=True)
