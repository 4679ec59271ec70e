"""COCO's annotation files: polygons and run lengths, for many pictures at once."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lapformer.errors import LapformerError
from lapformer.groups import grouped
from lapformer.io.guards import MAX_PICTURE_PIXELS, check_size, decoding
from lapformer.io.image import Geometry
from lapformer.io.stored import StoredMask
from lapformer.io.structures import Piece, combine
from lapformer.labels import MAX_ID, name_key

Drawing = Callable[[], StoredMask]


def is_coco(content: object) -> bool:
    return isinstance(content, dict) and {"images", "annotations"} <= content.keys()


def drawings(file: Path, content: Mapping[str, Any]) -> dict[str, Drawing]:
    """Each listed picture's file name, and what draws its mask, which may be empty."""
    with decoding(file):
        annotations = grouped(content["annotations"], lambda each: each["image_id"])
        used = {annotation["category_id"] for annotation in content["annotations"]}
        names, class_ids = _classes(content.get("categories") or [], used)
        return {
            str(image["file_name"]): partial(
                _draw, file, image, annotations.get(image["id"], []), names, class_ids
            )
            for image in content["images"]
        }


def _classes(
    categories: Sequence[Mapping[str, Any]], used: set[Any]
) -> tuple[dict[int, str], dict[Any, int]]:
    """(each class's name, each category's class). Categories of one name are one class."""
    said = {category["id"]: str(category["name"]) for category in categories}
    keeps_ids = all(isinstance(each, int) and 0 < each <= MAX_ID // 2 for each in used)
    names: dict[int, str] = {}
    id_of_name: dict[str, int] = {}
    class_ids = {}
    for category in sorted(used):
        name = said.get(category, f"class {category}")
        class_id = id_of_name.setdefault(name_key(name), category if keeps_ids else len(names) + 1)
        names.setdefault(class_id, name)
        class_ids[category] = class_id
    return names, class_ids


def _draw(
    file: Path,
    image: Mapping[str, Any],
    annotations: Sequence[Mapping[str, Any]],
    names: dict[int, str],
    class_ids: dict[Any, int],
) -> StoredMask:
    where = f"{file} ({image['file_name']})"

    def pieces() -> Iterator[Piece]:
        for annotation in annotations:
            if not annotation.get("segmentation"):
                raise LapformerError(
                    f"{where} has an annotation with no outline, such as a box. Export the "
                    "annotations with their segmentation."
                )
            inside = _inside(annotation["segmentation"], *shape)
            yield Piece(class_ids[annotation["category_id"]], inside)

    with decoding(where):
        shape = int(image["height"]), int(image["width"])
        check_size(shape, where, MAX_PICTURE_PIXELS)
        return StoredMask.of(combine(Geometry(shape), names, pieces()))


def _inside(segmentation: Any, rows: int, columns: int) -> np.ndarray:
    """Boolean (rows, columns). pycocotools trusts its input, so that is checked first."""
    from pycocotools import mask as coco

    if isinstance(segmentation, list):
        polygons = [list(map(float, each)) for each in segmentation if len(each) >= 6]
        if not polygons:
            return np.zeros((rows, columns), bool)
        if not all(np.abs(each).max() <= 10 * max(rows, columns) for each in polygons):
            raise ValueError("a polygon lies far outside the picture")
        segmentation = coco.merge(coco.frPyObjects(polygons, rows, columns))
    if list(segmentation["size"]) != [rows, columns]:
        raise ValueError(f"its run lengths are for a picture of {segmentation['size']}")
    if isinstance(counts := segmentation["counts"], list):
        if sum(counts) != rows * columns or min(counts) < 0:
            raise ValueError("its run lengths do not add up to the picture's size")
        segmentation = coco.frPyObjects(segmentation, rows, columns)
    return np.asarray(coco.decode(segmentation), bool)
