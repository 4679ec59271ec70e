"""How large each class is, and how bright."""

import numpy as np

from lapformer.image import Image, Mask


def class_statistics(
    image: Image, mask: Mask
) -> list[tuple[str, int, int, float | None, float | None]]:
    """Each named class's name, id, voxels, mL, and mean of the first channel's finite values."""
    ids, values = np.atleast_3d(mask.array), np.atleast_3d(image.array[0])
    order = np.argsort(-np.abs(ids.strides)) if mask.geometry.is_volume else (2, 0, 1)
    length = max(mask.names) + 1
    voxels, finite, totals = np.zeros((3, length))
    for plane, intensities in zip(ids.transpose(order), values.transpose(order), strict=True):
        labelled = plane != 0
        found, inside = plane[labelled], intensities[labelled]
        usable = np.isfinite(inside)
        voxels += np.bincount(found, minlength=length)
        finite += np.bincount(found[usable], minlength=length)
        totals += np.bincount(found[usable], inside[usable], minlength=length)
    voxel_ml = mask.geometry.voxel_ml
    return [
        (
            name,
            class_id,
            int(voxels[class_id]),
            voxel_ml and round(float(voxels[class_id]) * voxel_ml, 3),
            float(f"{totals[class_id] / finite[class_id]:.6g}") if finite[class_id] else None,
        )
        for class_id, name in mask.names.items()
    ]
