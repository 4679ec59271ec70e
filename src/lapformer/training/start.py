"""The weights that a run starts from."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from lapformer.data.identity import was_trained_on
from lapformer.data.labelled import LabelledData
from lapformer.errors import LapformerError
from lapformer.model.spec import ModelSpec
from lapformer.model.store import VOLUME_START, Model, open_model
from lapformer.nn.convnext import ConvNext
from lapformer.nn.interface import Network
from lapformer.nn.network import build_network, seeded
from lapformer.training import imagenet
from lapformer.training.fine_tuning import inherit_weights
from lapformer.training.losses import Objective
from lapformer.training.plan import Plan
from lapformer.training.provenance import origin_of
from lapformer.training.settings import Settings

log = logging.getLogger(__name__)

MIDDLE_SLICE_SHARE = 0.8  # of a first kernel that was made for one picture


@dataclass(frozen=True, eq=False)
class Start:
    """Another model's weights, or else those of an ImageNet encoder.

    Attributes:
        origin: Its name, credit and terms.
        is_parent: The user chose the model, so its classes and its scale may be this run's too.
    """

    origin: dict[str, str]
    model: Model | None = None
    is_parent: bool = False
    encoder: dict[str, Tensor] = field(default_factory=dict)

    def load_into(self, network: Network, spec: ModelSpec) -> None:
        if self.model:
            inherit_weights(network, spec, self.model, keeps_classes=self.is_parent)
        else:
            network.load_imagenet(self.encoder, _colours(spec))


def choose_start(data: LabelledData, settings: Settings) -> Start | None:
    """None is from scratch."""
    if settings.from_model:
        parent = open_model(settings.from_model)
        return Start(origin_of(parent, settings.from_model), parent, is_parent=True)
    if settings.pretrained not in ("auto", "none"):
        return _from_file(Path(settings.pretrained))
    is_refused = settings.pretrained == "none" or (data.preset and data.preset.pretrained == "none")
    if is_refused or not settings.has_usual_design:
        return None
    has_depth = all(data.measured[case.name].shape[0] > 1 for case in data.split.train)
    if has_depth and settings.size == "small" and not settings.network:
        model = open_model(VOLUME_START)
        if not _has_seen_held_out_cases(model, data):
            return Start(origin_of(model, "lapformer's start for volumes"), model)
        log.info("Our start for volumes has seen some of the held-out scans, and is not used.")
    path = imagenet.download()
    return _from_file(path) if path else None


def initial_objective(plan: Plan, settings: Settings, start: Start | None) -> Objective:
    with seeded(settings.seed):
        objective = Objective(build_network(plan.spec.architecture), settings.deep_supervision)
    if start:
        start.load_into(objective.network, plan.spec)
    for weight in objective.network.settled_parameters():
        weight.requires_grad_(False)
    return objective


def _has_seen_held_out_cases(model: Model, data: LabelledData) -> bool:
    held_out = (data.facts.get(case.name) for case in (*data.split.val, *data.split.test))
    histories = [model.spec.provenance]
    return any(was_trained_on(facts.image_digest, histories) for facts in held_out if facts)


def _from_file(path: Path) -> Start:
    path = path / imagenet.FILE if path.is_dir() else path
    tensors = imagenet.read_tensors(path)
    try:
        with seeded(0):
            ConvNext(3).load_imagenet(tensors, torch.eye(3))
    except LapformerError as error:
        raise LapformerError(f"{path} is no copy of {imagenet.ADDRESS}: {error}.") from error
    unknown = {"name": "a ConvNeXt-atto given as a file", "credit": "", "terms": "unknown"}
    return Start(imagenet.ORIGIN if imagenet.is_genuine(path) else unknown, encoder=tensors)


def _colours(spec: ModelSpec) -> Tensor:
    """(3, in_channels): red, green and blue, each as a weighted mean of the network's inputs."""
    trained = spec.preprocessing
    is_middle = torch.tensor(trained.neighbours) == min(trained.neighbours, key=abs)
    slices = MIDDLE_SLICE_SHARE * is_middle / is_middle.sum()
    slices += (1 - MIDDLE_SLICE_SHARE) / len(is_middle)
    count = len(trained.windows)
    channels = torch.eye(3) if count == 3 else torch.full((3, count), 1 / count)
    return torch.kron(slices[None], channels)
