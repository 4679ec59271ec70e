"""Finding the annotation files among a folder's other JSON files."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from lapformer.data.layouts import coco, labelme
from lapformer.data.layouts.entries import Entry
from lapformer.data.names import split_named
from lapformer.errors import LapformerError
from lapformer.io import Source

Annotation = dict[str, coco.Drawing]  # by the file name of each picture


def read_annotations(files: Iterable[Path], broken: list[str]) -> dict[Source, Annotation]:
    """The COCO and labelme files among these. A message for each damaged one goes to `broken`."""
    found = {}
    for file in files:
        try:
            if file.suffix.lower() == ".json" and (read := read_annotation(file)):
                found[read[0]] = read[1]
        except LapformerError as error:
            broken.append(str(error))
    return found


def read_annotation(file: Path) -> tuple[Source, Annotation] | None:
    """None for any other kind of JSON."""
    try:
        text = file.read_bytes()
    except OSError as error:
        raise LapformerError(f"Cannot read {file}: {error.strerror}.") from error
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        if b'"shapes"' in text or b'"file_name"' in text or b'"segmentation"' in text:
            raise LapformerError(f"{file} is not valid JSON: {error}.") from error
        return None
    if coco.is_coco(content):
        return Source(file.stem, (file,), "coco"), coco.drawings(file, content)
    if labelme.is_labelme(content):
        drawing = partial(labelme.draw, file)
        return Source(file.stem, (file,), "labelme"), {str(content["imagePath"]): drawing}
    return None


def per_picture(entry: Entry, annotation: Annotation) -> Iterator[Entry]:
    """An entry for each picture of an annotation file."""
    is_shared = entry.source.format == "coco"
    place = entry.place
    if is_shared:  # `instances_val2017.json`
        place = replace(place, split=place.split or split_named(entry.stem))
    for picture, drawing in annotation.items():
        # labelme saves beside the picture, under its name, and that survives a renaming of both.
        wanted = picture if is_shared or Path(picture.replace("\\", "/")).stem == entry.stem else ""
        yield replace(entry, place=place, draw=drawing, wanted=wanted)
