"""Starting from another model's weights, also where the classes or channels differ."""

import torch
from torch import Tensor

from lapformer.model.spec import ModelSpec
from lapformer.model.store import Model
from lapformer.nn.interface import Network


def inherit_weights(network: Network, spec: ModelSpec, source: Model) -> None:
    """Classes that share a name keep their output weights; new ones start afresh."""
    before = ["", *(name.casefold() for name in source.spec.classes.values())]
    now = ["", *(name.casefold() for name in spec.classes.values())]
    rows = {row: before.index(name) for row, name in enumerate(now) if name in before}
    network.inherit(source.network().state_dict(), _inputs(source.spec, spec), rows)


def _inputs(before: ModelSpec, now: ModelSpec) -> Tensor:
    """(old, new): each old input as a mix of new ones, by nearest slice and same channel."""
    old, new = before.preprocessing, now.preprocessing
    distances = (torch.tensor(old.neighbours)[:, None] - torch.tensor(new.neighbours)).abs()
    slices = (distances == distances.amin(dim=1, keepdim=True)).float()
    counts = len(old.windows), len(new.windows)
    channels = torch.eye(counts[0]) if counts[0] == counts[1] else torch.ones(counts)
    mix = torch.kron(slices, channels)
    return mix / mix.sum(dim=1, keepdim=True)
