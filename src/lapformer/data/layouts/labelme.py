"""labelme's annotation files: named shapes, one file for each picture."""

import base64
import io
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from PIL import ImageDraw

from lapformer.io.guards import MAX_PICTURE_PIXELS, check_size, decoding
from lapformer.io.image import Geometry
from lapformer.io.stored import StoredMask

_LINE_WIDTH, _POINT_RADIUS = 10, 5  # in pixels, as labelme's own export draws them


def is_labelme(content: object) -> bool:
    return isinstance(content, dict) and {"shapes", "imagePath"} <= content.keys()


def draw(file: Path) -> StoredMask:
    """Later shapes cover earlier ones, as in labelme's own export."""
    with decoding(file):
        content = json.loads(file.read_bytes())
        shape = int(content["imageHeight"]), int(content["imageWidth"])
        check_size(shape, file, MAX_PICTURE_PIXELS)
        names = sorted({str(each["label"]) for each in content["shapes"]})
        canvas = PIL.Image.new("I", shape[::-1])
        for each in content["shapes"]:
            _paint(ImageDraw.Draw(canvas), each, names.index(str(each["label"])) + 1)
    ids = np.array(canvas).astype(np.min_scalar_type(len(names)))
    return StoredMask(ids, Geometry(shape), dict(enumerate(names, 1)), exact=True, by_name=True)


def _paint(pen: ImageDraw.ImageDraw, shape: Mapping[str, Any], class_id: int) -> None:
    points = [(float(x), float(y)) for x, y in shape["points"]]
    columns, rows = zip(*points, strict=True)
    match shape.get("shape_type") or "polygon":
        case "polygon":
            pen.polygon(points, fill=class_id, outline=class_id)
        case "rectangle":
            pen.rectangle((min(columns), min(rows), max(columns), max(rows)), fill=class_id)
        case "circle":
            pen.circle(points[0], math.dist(points[0], points[1]), fill=class_id)
        case "point":
            pen.circle(points[0], _POINT_RADIUS, fill=class_id)
        case "line" | "linestrip":
            pen.line(points, fill=class_id, width=_LINE_WIDTH)
        case "mask":
            with PIL.Image.open(
                io.BytesIO(base64.b64decode(shape["mask"])), formats=["PNG"]
            ) as patch:
                check_size(patch.size, "A shape's mask", MAX_PICTURE_PIXELS)
                inside = PIL.Image.fromarray(np.array(patch.convert("L")) > 0)
            pen.bitmap((int(columns[0]), int(rows[0])), inside, fill=class_id)
        case other:
            raise ValueError(f"it has a shape of the unknown type '{other}'")
