"""DICOM images: series and enhanced files as volumes, and images without a position as pictures."""

import numpy as np
from pydicom import Dataset
from pydicom.pixels import apply_color_lut, apply_modality_lut, pixel_array
from pydicom.uid import JPEGExtended12Bit

from lapformer.errors import LapformerError
from lapformer.groups import collected
from lapformer.io.formats.dicom_frames import affine_of, origins_of, read_dataset
from lapformer.io.guards import check_size, decoding
from lapformer.io.image import Geometry, Image, Modality
from lapformer.io.source import ReadOptions, Source
from lapformer.io.stored import Header, StoredMask, compact, rescale

_MODALITIES: dict[str, Modality] = {"CT": "CT", "MR": "MR"}
_ROUNDING_MM = 0.101  # between two positions that were each rounded to a tenth
_JITTER_OF_STEP = 0.03


def read_image(source: Source, options: ReadOptions) -> Image:
    return _read(source, options, fill_padding=True)


def read_mask(source: Source, options: ReadOptions) -> StoredMask:
    image = _read(source, options, fill_padding=False)
    return StoredMask(image.array, image.geometry)


def read_geometry(source: Source, options: ReadOptions) -> Geometry:
    return _geometry(source, read_dataset(source.paths[0], stop_before_pixels=True), options)[0]


def _read(source: Source, options: ReadOptions, fill_padding: bool) -> Image:
    header = read_dataset(source.paths[0], stop_before_pixels=True)
    if header.file_meta.TransferSyntaxUID == JPEGExtended12Bit and header.BitsStored > 8:
        raise LapformerError(
            f"{source} is compressed as 12-bit lossy JPEG, which no bundled decoder supports. "
            "Decompress it first, for example with DCMTK's dcmdjpeg."
        )
    geometry, notes = _geometry(source, header, options)
    stack = _stored_values(source, header)
    if fill_padding:
        _fill_padding(stack, header)
    stack = _real_values(stack, source, header)
    array = np.moveaxis(stack, -1, 0) if geometry.affine is None else stack.transpose(3, 2, 1, 0)
    modality = _MODALITIES.get(header.Modality, "other") if header.get("Modality") else None
    return Image(array if geometry.is_volume else array[:, 0], geometry, modality, notes)


def _geometry(
    source: Source, header: Dataset, options: ReadOptions
) -> tuple[Geometry, tuple[str, ...]]:
    size = (len(source.frames), int(header.Rows), int(header.Columns))
    check_size((*size, 3) if header.get("SamplesPerPixel") == 3 else size, source)
    if source.frames[0].position:
        return _volume_geometry(source, size[::-1], options)
    is_film = len(source.frames) > 1
    return Geometry(size if is_film else size[1:], None, Header(dicom=source)), ()


def _volume_geometry(
    source: Source, shape: tuple[int, ...], options: ReadOptions
) -> tuple[Geometry, tuple[str, ...]]:
    frames = source.frames
    positions = np.array([frame.position for frame in frames])
    if len(frames) == 1:
        return Geometry(shape, affine_of(frames[0], None), Header(dicom=source)), ()
    travel = positions[-1] - positions[0]
    steps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    usual = float(np.sort(steps)[(len(steps) - 1) // 2])
    tolerance = max(min(_ROUNDING_MM, usual / 5), _JITTER_OF_STEP * usual)
    even = np.linspace(positions[0], positions[-1], len(frames))
    if np.linalg.norm(positions - even, axis=1).max() <= tolerance:
        return Geometry(shape, affine_of(frames[0], travel / len(steps)), Header(dicom=source)), ()

    direction = travel / np.linalg.norm(travel)
    if np.linalg.norm(np.cross(positions - positions[0], direction), axis=1).max() > tolerance:
        raise LapformerError(
            f"The slices of {source} are shifted sideways against each other, so they make no "
            "volume. Put each stack in a folder of its own."
        )
    worst = int(np.argmax(np.abs(steps - usual)))
    gap = (
        f"{source} has missing slices or uneven steps: {steps[worst]:.4g} mm between "
        f"{frames[worst].path.name} and {frames[worst + 1].path.name}, against {usual:.4g} mm."
    )
    if not options.allow_gaps:
        raise LapformerError(f"{gap} Complete the series, or pass --allow-gaps to use it as it is.")
    reach = max(usual, frames[0].thickness) / 2
    header = Header(dicom=source, slice_origins=origins_of(frames), slice_reach_mm=reach)
    return Geometry(shape, affine_of(frames[0], direction * usual), header), (gap,)


def _stored_values(source: Source, header: Dataset) -> np.ndarray:
    """(slices, rows, columns, samples). pydicom turns YBR into RGB."""
    wanted = collected((frame.path, (at, frame.index)) for at, frame in enumerate(source.frames))
    plane = (header.Rows, header.Columns, header.get("SamplesPerPixel", 1))
    stack = None
    for path, places in wanted.items():
        with decoding(path):
            values = compact(pixel_array(read_dataset(path))).reshape(-1, *plane)
            if stack is None:
                stack = np.empty((len(source.frames), *plane), values.dtype)
            elif values.dtype != stack.dtype:
                stack = stack.astype(np.result_type(stack, values), copy=False)
            for position, index in places:
                stack[position] = values[index]
    assert stack is not None
    return stack


def _fill_padding(stack: np.ndarray, header: Dataset) -> None:
    """Give what lies outside the field of view the darkest real value, so it widens no window."""
    stated = [header.get(keyword) for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    # Headers often state the padding with the wrong sign convention.
    ends = np.array([end for end in stated if isinstance(end, int)]).astype(stack.dtype)
    is_inverted = header.get("PhotometricInterpretation") == "MONOCHROME1"
    is_black_already = stack.dtype.kind == "u" and not ends.any() and not is_inverted
    if not ends.size or stack.dtype.kind == "f" or is_black_already:
        return

    def padding(plane: np.ndarray) -> np.ndarray:
        return (plane >= ends.min()) & (plane <= ends.max())

    real = (plane[~padding(plane)] for plane in stack)
    ranges = np.array([(values.min(), values.max()) for values in real if values.size])
    # A padding value among the real ones is a mistake in the header, and marks nothing.
    if ranges.size and (ends.max() < ranges.min() or ends.min() > ranges.max()):
        for plane in stack:
            plane[padding(plane)] = ranges.max() if is_inverted else ranges.min()


def _real_values(stack: np.ndarray, source: Source, header: Dataset) -> np.ndarray:
    """Hounsfield units for CT; otherwise brighter is higher, and colours are RGB."""
    photometric = header.get("PhotometricInterpretation")
    if photometric == "PALETTE COLOR":
        colours = apply_color_lut(stack[..., 0], header)[..., :3]
        return (colours >> 8).astype(np.uint8) if colours.max() > 255 else colours.astype(np.uint8)
    is_inverted = photometric == "MONOCHROME1" and header.get("Modality") != "CT"
    bits = int(header.get("BitsStored") or 16)
    if table := header.get("ModalityLUTSequence"):
        stack, bits = apply_modality_lut(stack, header), table[0].LUTDescriptor[2]
    if is_inverted:
        stack = (-1 if stack.dtype.kind == "i" else 2**bits - 1) - stack
    scales = np.array([(frame.slope, frame.intercept) for frame in source.frames])
    return rescale(stack, *scales.T[..., None, None, None])
