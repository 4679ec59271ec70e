"""Reading one case: its channels on one grid, and its mask files as one mask."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from lapformer.data.checks import sparse_axis
from lapformer.data.codebook import Decoding
from lapformer.data.dataset import Case, MaskFile
from lapformer.data.layouts.legends import numbered
from lapformer.errors import LapformerError
from lapformer.io import ReadOptions, align, read_image
from lapformer.io.coding import decode_alone
from lapformer.io.image import Geometry, Image, Mask
from lapformer.io.orientation import PLANES, Stacking, acquisition_plane
from lapformer.io.reading import finest, read_stored_mask, stack_channels
from lapformer.io.stored import StoredMask, header_of
from lapformer.io.structures import Piece, combine, region, regions_of
from lapformer.labels import Labels, are_one_class, name_key, renumber

Grid = Callable[[], Geometry | None]


def read_case(case: Case, options: ReadOptions) -> tuple[Image, StoredMask, int]:
    """(the image, its mask as stored, the file on whose grid both are to lie)."""
    images = [read_image(source, options) for source in case.images]
    channel = finest(images)
    stored = read_stored(case, options, lambda: images[channel].geometry)
    if len(images) > 1:
        fitting = (k for k in (channel, *range(len(images))) if _lies_on(stored, images[k]))
        channel = next(fitting, channel)
    return stack_channels(images, case.images, options, channel), stored, channel


def read_stored(case: Case, options: ReadOptions, grid: Grid) -> StoredMask:
    """All the mask files of a case as one. `grid` is asked only where they cannot do without."""
    first, *others = case.masks
    if not others and not first.class_name:
        return _read_file(first, options, grid)
    masks = _on_one_grid(case.masks, options, grid)
    head = next(masks)
    if not (first.class_name or head.names):
        return _united(head, masks)

    # Only the names of classes are known in advance, so the others are numbered as they come.
    names = dict(numbered(sorted({file.class_name for file in case.masks} - {""})).names)

    def id_of(name: str) -> int:
        known = (i for i, other in names.items() if name_key(other) == name_key(name))
        class_id = next(known, max(names, default=0) + 1)
        names.setdefault(class_id, name)
        return class_id

    def pieces(file: MaskFile, mask: Mask) -> Iterator[Piece]:
        if file.class_name:
            yield Piece(id_of(file.class_name), mask.array != 0)
        else:
            yield from (Piece(id_of(n), region(mask.array, i)) for n, i in regions_of(mask).items())

    every = (p for f, m in zip(case.masks, chain([head], masks), strict=True) for p in pieces(f, m))
    # `combine` needs every name first. Files of one class each are still read one at a time.
    ready = every if all(file.class_name for file in case.masks) else list(every)
    return replace(StoredMask.of(combine(head.geometry, names, ready)), by_name=True)


def decode(stored: StoredMask, decoding: Decoding, labels: Labels, file: object) -> Mask:
    """In the data set's ids, on the mask's own grid."""
    ids = renumber(decoding.coding.decode(stored, file).array, decoding.moves)
    if decoding.unlabelled is not None and ids.ndim == 3 and ids.any():
        ids = ids.astype(np.promote_types(ids.dtype, np.min_scalar_type(decoding.unlabelled)))
        axis = sparse_axis(ids)
        if axis is None:
            axis = Stacking.of(stored.geometry, PLANES[acquisition_plane(stored.geometry)]).axes[0]
        slices = np.moveaxis(ids, axis, 0)
        slices[~slices.any(axis=(1, 2))] = decoding.unlabelled
    return Mask.of(ids, stored.geometry, labels)


def load_case(
    case: Case, decoding: Decoding, labels: Labels, options: ReadOptions
) -> tuple[Image, Mask]:
    """The image, and its mask on the same grid."""
    image, stored, channel = read_case(case, options)
    files = case.masks[0].source, case.images[channel]
    return image, align(decode(stored, decoding, labels, files[0]), image.geometry, files, options)


def _read_file(file: MaskFile, options: ReadOptions, grid: Grid) -> StoredMask:
    if file.draw:
        return file.draw()
    stored = read_stored_mask(file.source, options, grid() if file.source.needs_grid else None)
    if file.legend is None or stored.names:
        return stored
    names = file.legend.labels.names
    if stored.by_colour:
        ids = {value: file.legend.colours.get(colour) for value, colour in stored.colours.items()}
        names = {value: names[i] for value, i in ids.items() if i in names}
    return replace(stored, names=names)


def _on_one_grid(files: Sequence[MaskFile], options: ReadOptions, grid: Grid) -> Iterator[Mask]:
    """One at a time, since a case may have a hundred. Each says itself what its values mean."""
    target, owner = None, "its image"
    for file in files:
        mask = decode_alone(_read_file(file, options, grid), file.source)
        if target is None:
            may_be_cut = len(files) > 1 and mask.geometry.affine is not None
            target = grid() if may_be_cut or header_of(mask.geometry).cropped else None
        if target is None:
            target, owner = mask.geometry, str(file.source)
        yield align(mask, target, (file.source, owner), options)


def _united(head: Mask, rest: Iterator[Mask]) -> StoredMask:
    """Instances, in files of which some may be 0/1 and others 0/255."""
    ids = head.array
    tops = {int(ids.max())}
    for mask in rest:
        tops.add(int(mask.array.max()))
        ids = np.maximum(ids, mask.array)
    if are_one_class(tops - {0}) and are_one_class(set(np.unique(ids).tolist()) - {0}):
        ids = renumber(ids, dict.fromkeys(tops - {0}, max(tops)))
    return StoredMask(ids, head.geometry, exact=True)


def _lies_on(stored: StoredMask, image: Image) -> bool:
    try:
        align(Mask(stored.array, stored.geometry), image.geometry)
    except LapformerError:
        return False
    return True
