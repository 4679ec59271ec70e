"""The record of a folder of predictions: what made each mask, from what, and what is known of it.

It is a file of JSON lines that is only ever added to, and a case's last line holds. So a call
that is killed loses at most the line that it was writing, and several calls can share a folder.
"""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from lapformer.errors import LapformerError
from lapformer.labels import Labels
from lapformer.model.prediction import Volume

RECORD = "predictions.jsonl"


class FrameRecord(BaseModel, frozen=True):
    """A scan or picture, or one frame of a cine. `page` is its entry on the review page."""

    confidence: float
    warnings: tuple[str, ...]
    volumes: tuple[Volume, ...]
    page: dict[str, Any] | None = None


class CaseRecord(BaseModel, frozen=True):
    """One case. With neither `frames` nor an `error`, its files were being written.

    Attributes:
        input: The absolute path of its (first) image.
        model: A hash of the model, and of the options that change its masks.
        class_choices: The `--classes` that the model was trained with.
        input_hash: Of the bytes of its files.
        mask: Its name in the folder; "" if the case failed.
        maps: Which of "probabilities" and "uncertainty" were written.
        files: Each file that was written, from the folder, and its hash.
        trained_on: Whether the model learned from this image. None if the model does not say.
        features: The network's, packed.
    """

    case: str
    input: str
    model: str
    labels: Labels
    class_choices: tuple[str, ...] = ()
    input_hash: str = ""
    error: str | None = None
    mask: str = ""
    maps: tuple[str, ...] = ()
    files: dict[str, str] = {}
    trained_on: bool | None = None
    features: str = ""
    frames: tuple[FrameRecord, ...] = ()

    @property
    def confidence(self) -> float | None:
        """Of a cine, that of its most doubtful frame."""
        return min((frame.confidence for frame in self.frames), default=None)

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(text for frame in self.frames for text in frame.warnings))

    @property
    def cut(self) -> tuple[str, ...]:
        """The classes that the edge of the image cuts."""
        volumes = (volume for frame in self.frames for volume in frame.volumes)
        return tuple(dict.fromkeys(volume.name for volume in volumes if volume.cut_by_edge))


class Record:
    """The file, read as far as it has grown. Whoever adds to it must hold the folder's lock."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / RECORD
        self.cases: dict[str, CaseRecord] = {}
        self._position = 0
        self.catch_up()

    def catch_up(self) -> None:
        if not self.path.is_file():
            return
        with self.path.open("rb") as stream:
            stream.seek(self._position)
            for line in stream:
                if not line.endswith(b"\n"):
                    break
                self._position += len(line)
                try:
                    case = CaseRecord.model_validate_json(line)
                except ValidationError as error:
                    if line.startswith(b'{"case":'[: len(line) - 1]):  # cut short by a crash
                        continue
                    raise LapformerError(
                        f"{self.path} is not as predict wrote it. Move it, or choose another --out."
                    ) from error
                self.cases[case.case] = case

    def add(self, case: CaseRecord) -> None:
        self.catch_up()
        with self.path.open("ab") as stream:
            ends_in_a_torn_line = stream.tell() > self._position
            stream.write(b"\n" if ends_in_a_torn_line else b"")
            stream.write(case.model_dump_json(exclude_defaults=True).encode() + b"\n")
            self._position = stream.tell()
        self.cases[case.case] = case


def read_record(folder: Path) -> dict[str, CaseRecord]:
    """The cases that were finished or failed, by name. Empty where there is no record."""
    return {name: case for name, case in Record(folder).cases.items() if case.frames or case.error}


def hash_files(paths: Iterable[Path]) -> str:
    """Of their bytes; "" if one cannot be read."""
    digest = hashlib.sha256()
    try:
        for path in paths:
            with path.open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
    except OSError:
        return ""
    return digest.hexdigest()[:24]
