"""The plan: every choice made from the data and the hardware, frozen when a run starts.

Only the precision and the micro-batch are chosen anew when it is resumed.
"""

import math
from typing import Any, Literal

from pydantic import model_validator

from lapformer.config import Config
from lapformer.io.orientation import plane_of
from lapformer.model.postprocess import describe_cleaning
from lapformer.model.spec import ModelSpec
from lapformer.training.distortions import Symmetry
from lapformer.training.recipes import RECIPES
from lapformer.training.settings import Settings

_FLIPS = {"none": "", "left-right": ", flipped left to right", "any": ", flipped and turned freely"}


class Plan(Config):
    format_version: Literal[2] = 2
    spec: ModelSpec
    cases: dict[str, str]
    """Each case's split and content, to notice changed data by."""
    steps: int | None
    minutes: float | None
    batch_size: int
    micro_batch: int = 1
    patch: tuple[int, int]
    augmentation: float
    symmetry: Symmetry
    bf16: bool = False
    shrink: float = 1.0
    """How many of a typical image's own pixels lie along one working pixel."""

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, values: Any) -> Any:
        if not isinstance(values, dict) or values.get("format_version") != 1:
            return values
        values = values | {"format_version": 2}
        spec = ModelSpec.model_validate(values.pop("info", None))
        # It goes on as it began: with its scans cut as before, and with what its recipe imposed.
        values["spec"] = spec.but(preprocessing=spec.preprocessing.but(own_plane=False))
        imposed = RECIPES[spec.provenance.get("recipe", "fast")].defaults
        mirror = imposed.get("mirror", False) | values.pop("mirror", False)
        values["symmetry"] = "any" if mirror else "none"
        values["augmentation"] = imposed.get("augmentation", values.get("augmentation"))
        return values

    def describe(self, settings: Settings) -> dict[str, str]:
        spec, network = self.spec, self.spec.architecture
        splits = [value.split(":")[0] for value in self.cases.values()]
        held_back = f"{splits.count('val')} to validate" if "val" in splits else "no validation"
        names = (f"{spec.labels.stored_id(i)}={name}" for i, name in spec.classes.items())
        classes = f"{', '.join(spec.structures)} (overlapping)" if spec.structures else None
        backbone = f", on {network.backbone}" if network.backbone else ""
        return {
            "Cases": f"{splits.count('train')} to train on, {held_back}",
            "Classes": classes or ", ".join(names),
            "Channels": self._channels(),
            "Working grid": self._grid(),
            "Network": f"{settings.size} ({network.variant}), widths {network.widths}{backbone}",
            "Start": (spec.provenance.get("parent") or {}).get("name", "from scratch"),
            "Recipe": f"{settings.recipe}, {self.batch_size} crops of {self.patch[0]}×"
            f"{self.patch[1]} a step, {'bf16' if self.bf16 else 'float32'}{_FLIPS[self.symmetry]}",
            "Cleaning": describe_cleaning(spec.cleaning, spec.classes),
            "Budget": f"{self.steps} steps" if self.steps else f"{self.minutes:g} minutes",
        }

    def _channels(self) -> str:
        trained = self.spec.preprocessing
        names = self.spec.channel_names or [
            m if m != "other" else "values" for m in trained.modalities
        ]
        windows = dict.fromkeys(
            f"{name}, {window[0]:g} to {window[1]:g}"
            if window
            else f"{name}, scaled image by image"
            for name, window in zip(names, trained.windows, strict=False)
        )
        return f"{len(trained.windows)}: {'; '.join(windows)}"

    def _grid(self) -> str:
        trained = self.spec.preprocessing
        text = f"{'' if trained.stretch else 'about '}{trained.size[0]}×{trained.size[1]} pixels"
        if trained.spacing_mm:
            text += f" of {trained.spacing_mm:g} mm"
        if not math.isclose(self.shrink, 1, rel_tol=0.05):
            change = "shrunk" if self.shrink > 1 else "enlarged"
            text += f" ({change} {max(self.shrink, 1 / self.shrink):.1f} times)"
        if trained.crop_to_body:
            text += ", cropped to the body"
        if trained.volumes:
            step = f" {trained.slice_mm:g} mm apart" if trained.slice_mm else ""
            count = len(set(trained.neighbours))
            text += f"; {plane_of(trained.axes)} slices{step}, {count} at a time"
        if trained.zoom:
            text += "; tiles, so a larger picture keeps its scale"
        elif not trained.spacing_mm:
            text += "; any other size is resized to this"
        return text
