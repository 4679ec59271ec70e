"""One case, from its files to its mask, maps and record."""

import hashlib
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

import numpy as np

from lapformer import __version__, io
from lapformer.errors import LapformerError
from lapformer.io.image import Image
from lapformer.model.prediction import Prediction
from lapformer.model.reference import pack
from lapformer.model.segmenter import Segmenter
from lapformer.outputs.folder import OutputFolder
from lapformer.outputs.paths import CasePaths, beside
from lapformer.outputs.record import CaseRecord, FrameRecord, hash_files
from lapformer.report.prediction import cleaning_notes

if TYPE_CHECKING:
    from lapformer.report.review import ReviewWriter


@dataclass(frozen=True)
class Method:
    """All that decides an input's mask."""

    segmenter: Segmenter
    reading: io.ReadOptions
    clean: bool
    largest_part: bool | Sequence[str]

    @cached_property
    def digest(self) -> str:
        largest = self.segmenter.regions_named(self.largest_part)
        options = __version__, self.reading, self.clean, largest, self.segmenter.precision
        digest = hashlib.sha256(repr(options).encode())
        for model in self.segmenter.models:
            digest.update(model.spec.model_dump_json().encode())
            for name in sorted(model.weights):
                digest.update(model.weights[name].tobytes())
            digest.update(b"" if model.weights else model.graph or b"")
        return digest.hexdigest()[:24]


@dataclass(frozen=True)
class CaseWriter:
    """Several threads may call `write` at once. `folder` is None if the output is one file."""

    method: Method
    format: io.OutputFormat | None
    folder: OutputFolder | None
    review: ReviewWriter | None
    cancel: Event | None

    def write(self, case: CasePaths) -> CaseRecord:
        """The case's record, which holds the error if it failed."""
        location = str(case.sources[0].location.absolute()) if case.sources else ""
        record = self.blank_record(case.name, location)
        try:
            if self.folder:
                record = record.model_copy(update={"input_hash": case.input_hash})
            return self._write(case, case.image or self._read(case), record)
        except LapformerError as error:
            failed = record.model_copy(update={"error": str(error)})
        if self.folder:
            self.folder.add_failure(failed, case.outputs)
        else:  # they can only exist under --overwrite
            for path in case.outputs:
                path.unlink(missing_ok=True)
        return failed

    def blank_record(self, name: str, location: str) -> CaseRecord:
        labels = self.method.segmenter.spec.labels
        return CaseRecord(case=name, input=location, model=self.method.digest, labels=labels)

    def _read(self, case: CasePaths) -> Image:
        return io.read_channels(
            case.sources, self.method.reading, self.method.segmenter.spec.grid_channel
        )

    def _write(self, case: CasePaths, image: Image, record: CaseRecord) -> CaseRecord:
        images = self.method.segmenter.frames_of(image)
        if len(images) > 1 and self.format:
            raise LapformerError(f"{case} is a cine, which --format {self.format} cannot hold.")
        io.check_writable(image.geometry, case.mask, self.format)
        try:
            frames = [self._predict(frame, case) for frame in images]
        except LapformerError as error:
            raise LapformerError(f"Cannot segment {case}: {error}") from error

        kept = self.folder.claim(case, record) if self.folder else {}
        written = self._save(case, frames)
        root = self.folder.path if self.folder else case.mask.parent
        hashes = {path.relative_to(root).as_posix(): hash_files([path]) for path in written}
        # Another call's page removes the case files that the record does not name yet.
        with self.folder.locked() if self.folder else nullcontext():
            names = [f"{case.name}, frame {number + 1}" for number in range(len(frames))]
            names = names if len(frames) > 1 else [case.name]
            results = {
                "mask": case.mask.relative_to(root).as_posix(),
                "maps": tuple(case.maps),
                "files": kept | hashes,
                "trained_on": any(frame.trained_on for frame in frames) or frames[0].trained_on,
                "class_choices": frames[0].class_choices,
                "features": pack(np.mean([frame.features for frame in frames], axis=0)),
                "frames": tuple(
                    self._frame_record(name, frame)
                    for name, frame in zip(names, frames, strict=True)
                ),
            }
            record = record.model_copy(update=results)
            if self.folder:
                self.folder.add(record)
        return record

    def _predict(self, image: Image, case: CasePaths) -> Prediction:
        return self.method.segmenter.predict(
            image,
            clean=self.method.clean,
            largest_part=self.method.largest_part,
            uncertainty="uncertainty" in case.maps or self.review is not None,
            probabilities="packed" if "probabilities" in case.maps else False,
            cancel=self.cancel,
        )

    def _save(self, case: CasePaths, frames: list[Prediction]) -> list[Path]:
        is_cine = len(frames) > 1
        if is_cine:
            io.write_cine(frames, case.mask)
            written = [case.mask]
        else:
            written = list(io.write_mask(frames[0], case.mask, self.format))
        for number, frame in enumerate(frames, start=1):
            for kind, path in case.maps.items():
                path = beside(path, f"frame{number:02}") if is_cine else path
                io.write_fractions(_fractions(frame, kind), frame.geometry, path)
                written.append(path)
        return written

    def _frame_record(self, name: str, frame: Prediction) -> FrameRecord:
        volumes, page = tuple(frame.volumes().values()), None
        if self.review:
            page = self.review.add(
                name,
                frame.image,
                frame,
                confidence=frame.confidence,
                warnings=frame.warnings,
                uncertainty=frame.uncertainty,
                cut=[volume.name for volume in volumes if volume.cut_by_edge],
                notes=cleaning_notes(volumes),
                trained_on=frame.trained_on,
            )
        confidence = round(frame.confidence, 4)
        return FrameRecord(
            confidence=confidence, warnings=frame.warnings, volumes=volumes, page=page
        )


def _fractions(frame: Prediction, kind: str) -> Sequence[np.ndarray]:
    if kind == "probabilities":
        assert frame.packed_probabilities is not None
        return frame.packed_probabilities
    assert frame.uncertainty is not None
    return [frame.uncertainty]
