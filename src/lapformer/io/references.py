"""Which series a DICOM segmentation was drawn on."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from lapformer.errors import LapformerError
from lapformer.io.guards import decoding
from lapformer.io.source import ReadOptions, Source, format_module


def drawn_on(segmentation: Source, images: Iterable[Source]) -> list[Source]:
    """The DICOM images that it may belong to: one as a rule, and none if it refers to others.

    The series that it names comes first. Anonymisers leave such names stale, so next come the
    series in its frame of reference and, for contours, any of its patient's on whose slices they
    lie. Among equals, those in the nearest folder win.
    """
    series = [image for image in images if image.format == "dicom"]
    named = [image for image in series if _same(image.series_uid, segmentation.series_uid)]
    if named:
        return next(iter(_by_nearness(named, segmentation)))
    in_frame = [image for image in series if _same(image.frame_uid, segmentation.frame_uid)]
    if not segmentation.needs_grid:
        return next(iter(_by_nearness(in_frame, segmentation)), [])
    patient = segmentation.patient_id
    of_patient = [image for image in series if not patient or image.patient_id in ("", patient)]
    for candidates in _by_nearness(in_frame or of_patient, segmentation):
        if fitting := [image for image in candidates if _contours_lie_on(segmentation, image)]:
            return fitting
    return []


def _same(first_uid: str, second_uid: str) -> bool:
    return bool(first_uid) and first_uid == second_uid


def _by_nearness(images: Sequence[Source], segmentation: Source) -> list[list[Source]]:
    """Grouped by how many levels above the segmentation their common folder is."""
    folders = segmentation.paths[0].absolute().parents

    def distance(image: Source) -> int:
        theirs = set(image.paths[0].absolute().parents)
        return sum(1 for folder in folders if folder not in theirs)

    return [list(group) for _, group in groupby(sorted(images, key=distance), distance)]


def _contours_lie_on(structures: Source, image: Source) -> bool:
    try:
        with decoding(structures):
            grid = format_module("dicom").read_geometry(image, ReadOptions(allow_gaps=True))
            return grid.affine is not None and format_module("rtstruct").lies_on(structures, grid)
    except LapformerError:
        return False  # reading either file reports its fault
