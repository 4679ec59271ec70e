"""Starting from another model's weights, also where the classes or channels differ."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from lapformer.labels import Labels, are_one_class, is_placeholder, name_key
from lapformer.model.spec import ModelSpec, Preprocessing
from lapformer.model.store import Model
from lapformer.nn.interface import Network


def inherit_weights(network: Network, spec: ModelSpec, source: Model, keeps_classes: bool) -> None:
    """With `keeps_classes`, those of the same name keep their output weights."""
    rows = {}
    if keeps_classes:
        before = ["", *map(name_key, source.spec.classes.values())]
        now = ["", *map(name_key, spec.classes.values())]
        rows = {row: before.index(name) for row, name in enumerate(now) if name in before}
    network.inherit(source.network().state_dict(), _inputs(source.spec, spec), rows)


def inherited_labels(labels: Labels, parent: ModelSpec, trained: Preprocessing) -> Labels:
    """Give classes that have only a number the parent's names, if the numbers are its own."""
    before, ours, theirs = parent.preprocessing, set(labels.names), set(parent.classes)
    is_alike = (before.volumes, before.modalities) == (trained.volumes, trained.modalities)
    if is_alike and are_one_class(ours | theirs) and len(ours) == len(theirs) == 1:
        names = dict.fromkeys(ours, *parent.classes.values())
    else:
        # 1, 2, 3 lie within almost any model's ids by chance.
        is_telling_part = ours < theirs and ours != set(range(1, len(ours) + 1))
        names = parent.classes if is_alike and (ours >= theirs or is_telling_part) else {}
    taken = {name_key(name) for name in labels.names.values()}
    renamed = {
        i: names[i]
        if is_placeholder(own) and i in names and name_key(names[i]) not in taken
        else own
        for i, own in labels.names.items()
    }
    structures = labels.structures or (parent.structures if renamed == parent.classes else {})
    return replace(labels, names=renamed, structures=structures)


def inherited_scale(trained: Preprocessing, before: Preprocessing) -> Preprocessing:
    """A model's weights are worth most at the resolution that it knows, if that is near ours."""
    kinds = [
        (p.modalities, p.axes, p.volumes, p.stretch, p.zoom is None) for p in (trained, before)
    ]
    if kinds[0] != kinds[1] or (trained.spacing_mm is None) != (before.spacing_mm is None):
        return trained
    if trained.spacing_mm and before.spacing_mm:
        scale = trained.spacing_mm / before.spacing_mm
    elif trained.zoom and before.zoom:
        scale = before.zoom / trained.zoom
    else:
        scale = math.sqrt(math.prod(before.size) / math.prod(trained.size))
    if not 2 / 3 < scale < 3 / 2:
        return trained
    size = round(trained.size[0] * scale), round(trained.size[1] * scale)
    return trained.but(size=size, spacing_mm=before.spacing_mm, zoom=before.zoom)


def _inputs(before: ModelSpec, now: ModelSpec) -> Tensor:
    """(old, new): each old input as a mix of new ones, by nearest slice and same channel."""
    old, new = before.preprocessing, now.preprocessing
    distances = (torch.tensor(old.neighbours)[:, None] - torch.tensor(new.neighbours)).abs()
    slices = (distances == distances.amin(dim=1, keepdim=True)).float()
    counts = len(old.windows), len(new.windows)
    channels = torch.eye(counts[0]) if counts[0] == counts[1] else torch.ones(counts)
    mix = torch.kron(slices, channels)
    return mix / mix.sum(dim=1, keepdim=True)
