"""The files under a folder, each with what its path says."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from lapformer.data.dataset import MaskFile
from lapformer.data.names import SplitName, occurs_in, split_named
from lapformer.data.places import Place, places_of
from lapformer.io import Source
from lapformer.io.source import SLICER_SUFFIX, split_suffix
from lapformer.io.stored import StoredMask


@dataclass(eq=False)
class Entry:
    """A file, a DICOM series, or one picture's part of an annotation file.

    Attributes:
        folders: From the data set's folder down to it.
        stem: Its own name, without the suffix.
        fields: What a pattern captured.
        tag: The channel or class that it holds.
        wanted: The file name of the image that an annotation says it belongs to.
    """

    source: Source
    folders: tuple[str, ...]
    stem: str
    suffix: str
    place: Place
    fields: Mapping[str, str] = field(default_factory=dict)
    tag: str = ""
    draw: Callable[[], StoredMask] | None = None
    wanted: str = ""

    @property
    def path(self) -> str:
        """As a pattern sees it."""
        own = (
            self.source.location.name if self.source.format == "dicom" else self.stem + self.suffix
        )
        return "/".join([*self.folders, own])

    @property
    def split(self) -> SplitName | None:
        said = self.fields.get("split")
        return self.place.split if said is None else split_named(said)

    @property
    def is_drawn(self) -> bool:
        """Its format holds nothing but masks."""
        return bool(self.source.is_segmentation or self.draw or self.is_edited)

    @property
    def is_edited(self) -> bool:
        """3D Slicer has saved it."""
        return self.suffix.lower() == SLICER_SUFFIX

    def name(self, context: Sequence[str] | None = None) -> str:
        """Its folders and its stem, less the folders that are repeated further on."""
        parts = [*(self.place.context if context is None else context), self.stem]
        return "_".join(
            part
            for position, part in enumerate(parts, 1)
            if not any(occurs_in(part, later) for later in parts[position:])
        )

    def as_mask(self) -> MaskFile:
        name = self.wanted if self.source.format == "coco" else self.name()
        return MaskFile(replace(self.source, name=name), self.tag, draw=self.draw)


@dataclass(eq=False)
class Match:
    """The files of one case."""

    images: list[Entry]
    masks: list[Entry] = field(default_factory=list)

    @property
    def first(self) -> Entry:
        return (self.images or self.masks)[0]


def entries_of(sources: Sequence[Source], root: Path) -> list[Entry]:
    """Folders that all the files lie in can give their split, but say nothing else."""
    start = os.path.abspath(root)  # noqa: PTH100 - links stay as they are
    locations = [source.location for source in sources]
    parents = [os.path.dirname(location) for location in locations]  # noqa: PTH120 - much faster
    folders = {parent: Path(os.path.relpath(parent or ".", start)).parts for parent in set(parents)}
    places = places_of(folders.values())
    entries = []
    for source, location, parent in zip(sources, locations, parents, strict=True):
        stem, suffix = _stem_and_suffix(source, location)
        is_root = folders[parent] == ("..",) and os.path.abspath(location) == start  # noqa: PTH100
        place = Place() if is_root else places[folders[parent]]
        entries.append(Entry(source, () if is_root else folders[parent], stem, suffix, place))
    return entries


def _stem_and_suffix(source: Source, location: Path) -> tuple[str, str]:
    """Without the folders that the search put in front to tell namesakes apart."""
    stem = split_suffix(location)[0]
    if source.format in ("coco", "labelme"):
        return location.stem, location.suffix
    if location.name.lower().endswith(SLICER_SUFFIX):
        stem = location.name[: -len(SLICER_SUFFIX)]
    written = location.name[len(stem) :]
    if source.format != "dicom":
        return stem, written
    series = re.search(r"_series[\d_]*$", source.name)
    number = series[0] if series and not stem.endswith(series[0]) else ""
    return (stem or source.name) + number, written
