"""A mask, with all that is known of how far to trust it."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lapformer import io
from lapformer.files import Location, as_path
from lapformer.io.image import Image, Mask, memory_order
from lapformer.labels import Labels


class Change(NamedTuple):
    """What cleaning did to one class. `action` is "removed" or "filled"."""

    id: int
    action: str
    parts: int
    voxels: int


class Volume(NamedTuple):
    """One class or structure of one mask.

    Attributes:
        ml: None where the image has no spacing.
        mean_intensity: Of the first channel's finite values.
        cut_by_edge: It reaches the edge of the image, so its true volume may be larger.
        removed_voxels, filled_voxels: By cleaning.
    """

    name: str
    ids: tuple[int, ...]
    voxels: int
    ml: float | None
    mean_intensity: float | None
    cut_by_edge: bool
    removed_voxels: int
    filled_voxels: int


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Prediction(Mask):
    """A mask in the training data's ids, on the input's grid.

    Attributes:
        image: What was segmented.
        confidence: The mean Dice that the network expects of this mask, 0..1.
        trained_on: Whether the model learned from this image. None if the model does not say.
        class_choices: The `--classes` that the model was trained with.
        changes: What cleaning removed and filled.
        cut_ids: The classes that reach the edge of the image.
        features: The network's pooled features, to tell which cases are alike. Empty for format 1.
        uncertainty: If asked for, 255 × (1 − the winning probability) for each voxel, as uint8.
        probabilities: If asked for, (classes, *shape) float32, background first, before cleaning.
    """

    image: Image
    confidence: float = 0.0
    warnings: tuple[str, ...] = ()
    trained_on: bool | None = None
    class_choices: tuple[str, ...] = ()
    changes: tuple[Change, ...] = ()
    cut_ids: tuple[int, ...] = ()
    features: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))
    uncertainty: np.ndarray | None = None
    probabilities: np.ndarray | None = None
    packed_probabilities: io.PackedProbabilities | None = None

    def save(self, path: Location, format: io.OutputFormat | None = None) -> None:
        """Write the mask in the format that the suffix, or `format`, names."""
        io.write_mask(self, as_path(path, "path"), format)

    def volumes(self) -> dict[str, Volume]:
        """Each class by its name, or each structure where they overlap."""
        voxels, finite, totals = self._sums_by_id()
        voxel_ml = self.geometry.voxel_ml

        def changed(ids: tuple[int, ...], action: str) -> int:
            return sum(c.voxels for c in self.changes if c.id in ids and c.action == action)

        volumes = {}
        for name, ids in Labels(self.names, self.structures).regions.items():
            count, counted, total = (sums[list(ids)].sum() for sums in (voxels, finite, totals))
            volumes[name] = Volume(
                name,
                ids,
                int(count),
                ml=float(f"{count * voxel_ml:.7g}") if voxel_ml else None,
                mean_intensity=float(f"{total / counted:.6g}") if counted else None,
                cut_by_edge=any(class_id in self.cut_ids for class_id in ids),
                removed_voxels=changed(ids, "removed"),
                filled_voxels=changed(ids, "filled"),
            )
        return volumes

    def show(self, path: Location | None = None) -> None:
        """Draw the mask over its image: inline in a notebook, else in a window or to a file."""
        from lapformer.report.prediction import show

        show(self, path)

    def _repr_html_(self) -> str:
        from lapformer.report.prediction import html

        return html(self)

    def __repr__(self) -> str:
        return (
            f"Prediction(shape={self.geometry.shape}, confidence={self.confidence:.2f}, "
            f"warnings={self.warnings})"
        )

    def _sums_by_id(self) -> np.ndarray:
        """(3, ids): voxels, those with a finite value, and the sum of these values."""
        ids, values = np.atleast_3d(self.array), np.atleast_3d(self.image.array[0])
        in_memory = memory_order(ids) if self.geometry.is_volume else (2, 0, 1)
        length = max(self.names) + 1
        sums = np.zeros((3, length))
        planes = zip(ids.transpose(in_memory), values.transpose(in_memory), strict=True)
        for plane, intensities in planes:
            labelled = plane != 0
            found, inside = plane[labelled], intensities[labelled]
            usable = np.isfinite(inside)
            sums[0] += np.bincount(found, minlength=length)
            sums[1] += np.bincount(found[usable], minlength=length)
            sums[2] += np.bincount(found[usable], inside[usable], minlength=length)
        return sums
