"""Deciding what is written where, before anything is, so that nothing is lost by accident."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from lapformer import io
from lapformer.errors import LapformerError
from lapformer.io.image import Image
from lapformer.io.source import split_suffix
from lapformer.outputs.record import Record, hash_files

_VOXEL_FILES = (".raw", ".zraw", ".raw.gz", ".img", ".img.gz")  # that a header may stand for


@dataclass(frozen=True)
class CasePaths:
    """One case: its files, or else its image, and where its outputs go.

    `maps` holds the paths of its "probabilities" and "uncertainty", if wanted.
    """

    name: str
    sources: tuple[io.Source, ...]
    mask: Path
    maps: dict[str, Path]
    image: Image | None = None

    def __str__(self) -> str:
        return str(self.sources[0]) if self.sources else self.name

    @property
    def outputs(self) -> list[Path]:
        return [self.mask, *self.maps.values()]

    @cached_property
    def inputs(self) -> list[Path]:
        paths = [path for source in self.sources for path in source.paths]
        headers = [path for path in paths if split_suffix(path)[1] in (".mhd", ".nhdr", ".hdr")]
        voxels = (path.with_suffix(suffix) for path in headers for suffix in _VOXEL_FILES)
        return [*paths, *(path for path in voxels if path.exists())]

    @cached_property
    def input_hash(self) -> str:
        if self.image is None:
            return hash_files(self.inputs)
        digest = hashlib.sha256(f"{self.image.array.shape}{self.image.geometry.affine}".encode())
        digest.update(self.image.array.tobytes())
        return digest.hexdigest()


@dataclass(frozen=True)
class Target:
    """What is to be written: into a folder, or for one case to a file and beside it."""

    path: Path
    format: io.OutputFormat | None
    maps: tuple[str, ...]

    @cached_property
    def is_file(self) -> bool:
        return bool(split_suffix(self.path)[1]) and not self.path.is_dir()

    def of_files(self, name: str, sources: tuple[io.Source, ...]) -> CasePaths:
        mask_suffix = "" if self.is_file else io.mask_suffix(sources[0], self.format)
        map_suffix = io.map_suffix(sources[0]) if self.maps else ""
        return CasePaths(name, sources, *self._paths(name, mask_suffix, map_suffix))

    def of_images(self, images: Sequence[Image]) -> list[CasePaths]:
        """Images in memory have no names, so they are numbered."""
        cases = []
        for number, image in enumerate(images, start=1):
            name = f"image_{number:03}" if len(images) > 1 else "image"
            map_suffix = ".npz" if image.geometry.affine is None else ".nii.gz"
            own = map_suffix if image.geometry.is_volume else ".png"
            mask_suffix = {None: own, "seg.nrrd": ".seg.nrrd", "per-class": ""}.get(
                self.format, ".dcm"
            )
            cases.append(CasePaths(name, (), *self._paths(name, mask_suffix, map_suffix), image))
        return cases

    def _paths(self, name: str, mask_suffix: str, map_suffix: str) -> tuple[Path, dict[str, Path]]:
        if self.is_file:
            return self.path, {kind: beside(self.path, kind, map_suffix) for kind in self.maps}
        maps = {kind: self.path / kind / f"{name}{map_suffix}" for kind in self.maps}
        return self.path / f"{name}{mask_suffix}", maps


def beside(file: Path, ending: str, suffix: str | None = None) -> Path:
    """`a.nii.gz` as `a_ENDING.nii.gz`, or with another suffix."""
    stem, own = split_suffix(file)
    return file.with_name(f"{stem}_{ending}{own if suffix is None else suffix}")


def earlier_outputs(inputs: Sequence[Path], out: Path) -> Callable[[Path], bool]:
    """A test for the files and folders among the inputs that `predict` wrote."""
    out, given = out.resolve(), {path.resolve() for path in inputs}
    holds_only_outputs = not any(path.is_relative_to(out) for path in given)

    @cache
    def recorded_in(folder: Path) -> set[Path]:
        return {folder / name for case in Record(folder).cases.values() for name in case.files}

    def is_output(path: Path) -> bool:
        path = path.parent.resolve() / path.name
        if path in given:
            return False
        if holds_only_outputs and out.is_dir() and path.is_relative_to(out):
            return True
        return any(path in recorded_in(folder) for folder in path.parents[:2])

    return is_output


def check_distinct(cases: Sequence[CasePaths]) -> None:
    """No two cases share a mask, and no output is an input."""
    uses = Counter(str(case.mask).casefold() for case in cases)
    if clash := [case for case in cases if uses[str(case.mask).casefold()] > 1]:
        raise LapformerError(
            f"{clash[0]} and another input would both be saved as {clash[0].mask}. "
            "Predict them into separate folders."
        )
    existing = [path for case in cases for path in case.outputs if path.exists()]
    inputs = {path.resolve() for case in cases for path in case.inputs} if existing else set()
    folders = {path.parent for path in inputs}
    for path in existing:
        if path.resolve() in inputs:
            raise LapformerError(f"{path} is an input, and is never replaced. Change --out.")
        if path.resolve() in folders:
            raise LapformerError(f"{path} holds an input, and is never replaced. Change --out.")


def check_absent(paths: Sequence[Path], reason: str = "") -> None:
    for path in paths:
        if path.exists():
            raise LapformerError(
                f"{path} exists{reason}. Choose another --out, or add --overwrite."
            )
