"""One module for each file format, imported on first use."""

from lapformer.io.image import Geometry
from lapformer.io.source import ReadOptions, Source, format_module
from lapformer.io.stored import StoredMask


def read_mask(source: Source, options: ReadOptions, grid: Geometry | None = None) -> StoredMask:
    """A mask as it is stored. Contours have no voxels of their own, and are filled on `grid`."""
    module = format_module(source.format)
    stored: StoredMask = (
        module.read_mask(source, grid) if source.needs_grid else module.read_mask(source, options)
    )
    return stored
