"""Training cases, preprocessed once into files that are mapped into memory a slice at a time."""

import hashlib
import json
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

import cv2
import numpy as np

from lapformer import __version__, files
from lapformer.data.dataset import Case
from lapformer.data.labelled import LabelledData
from lapformer.io.image import Image, Mask
from lapformer.labels import IGNORED, Labels
from lapformer.model.postprocess import Parts, measure_parts
from lapformer.model.preprocess import Slices
from lapformer.model.spec import ModelSpec
from lapformer.parallel import cores

LABEL_ZOOM = 2  # labels are kept finer than the images, so that warping does not roughen them
MAX_POINTS = 400  # labelled voxels remembered for each class of a volume


@dataclass(frozen=True)
class Entry:
    """One case in the cache. Its file holds the float16 working slices, then the uint8 labels.

    Attributes:
        points: For each class number, some of its voxels as (slice, row, column).
        shrink: The image's own pixels along one working pixel.
    """

    path: Path
    count: int
    size: tuple[int, int]
    step: float
    points: dict[int, np.ndarray]
    parts: dict[int, Parts]
    appearance: list[float]
    shrink: float


class Cache:
    """All entries as one run of rows, one row for each working slice."""

    def __init__(self, entries: Sequence[Entry], channels: int) -> None:
        self.entries, self.channels = entries, channels
        self.starts = np.cumsum([0, *(entry.count for entry in entries)])
        self.rows = int(self.starts[-1])
        rows, columns = np.max([entry.size for entry in entries], axis=0).tolist()
        self.canvas: tuple[int, int] = rows, columns
        self.bytes = self.rows * math.prod(self.canvas) * (2 * channels + LABEL_ZOOM**2)

    def locate(self, row: int) -> tuple[int, int]:
        """The entry's position, and the slice within it."""
        position = int(np.searchsorted(self.starts, row, side="right")) - 1
        return position, int(row - self.starts[position])

    def read(self, places: np.ndarray, window: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """Windows of images (B, n × channels, *window), and of their labels (B, 1, *finer).

        `places` is (B, 3 + n): a window's top and left, the labelled row, and the n input rows.
        """
        inputs = places.shape[1] - 3
        images = np.zeros((len(places), inputs, self.channels, *window), np.float16)
        finer = [LABEL_ZOOM * side for side in window]
        labels = np.zeros((len(places), 1, *finer), np.uint8)
        for member, (top, left, row, *sources) in enumerate(places.tolist()):
            position, index = self.locate(row)
            entry = self.entries[position]
            # Mapped anew each time, so that the pages do not stay in this process's memory.
            planes, drawn = _split(np.memmap(entry.path, mode="r"), entry.count, entry.size)
            for number, source in enumerate(sources):
                _fill(images[member, number], planes[source - row + index, :, top:, left:])
            _fill(labels[member, 0], drawn[index, LABEL_ZOOM * top :, LABEL_ZOOM * left :])
        return images.reshape(len(images), -1, *window), labels


def _fill(window: np.ndarray, source: np.ndarray) -> None:
    """Copy as much of the source's top left corner as both have room for."""
    rows, columns = np.minimum(window.shape[-2:], source.shape[-2:])
    window[..., :rows, :columns] = source[..., :rows, :columns]


def build_cache(data: LabelledData, spec: ModelSpec, folder: Path) -> Cache:
    """Entries are named by a hash of the case's content and the settings, so none goes stale."""
    recipe = f"{__version__} {spec.preprocessing.model_dump_json()} {data.labels}"

    def entry_of(case: Case) -> Entry:
        key = hashlib.sha256(f"{data.facts[case.name].digest} {recipe}".encode()).hexdigest()
        path = folder / f"{key[:32]}.bin"
        if not (path.exists() and path.with_suffix(".json").exists()):
            _write(*data.load(case), spec, data.labels, path)
        facts = json.loads(path.with_suffix(".json").read_bytes())
        facts["points"] = {int(k): np.array(v, np.int32) for k, v in facts["points"].items()}
        facts["parts"] = {int(k): Parts(**v) for k, v in facts["parts"].items()}
        return Entry(path, **facts)

    with ThreadPoolExecutor(cores()) as pool:
        return Cache(list(pool.map(entry_of, data.split.train)), len(spec.preprocessing.windows))


def _split(buffer: np.ndarray, count: int, size: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    finer = (count, LABEL_ZOOM * size[0], LABEL_ZOOM * size[1])
    images = buffer[: -math.prod(finer)].view(np.float16).reshape(count, -1, *size)
    return images, buffer[-math.prod(finer) :].reshape(finer)


def _write(image: Image, mask: Mask, spec: ModelSpec, labels: Labels, path: Path) -> None:
    slices = Slices(image, spec.preprocessing)
    native = labels.encode(np.ascontiguousarray(slices.stacking.to_stack(mask.array)))

    pixel_bytes = 2 * len(slices.stack) + LABEL_ZOOM**2
    buffer = np.empty(slices.count * math.prod(slices.size) * pixel_bytes, np.uint8)
    images, finer = _split(buffer, slices.count, slices.size)
    for index in range(slices.count):
        images[index] = slices.plane(index)
        drawn = native[slices.central_slice(index)][slices.box]
        finer[index] = cv2.resize(drawn, finer.shape[:0:-1], interpolation=cv2.INTER_NEAREST_EXACT)

    if labels.ignore is not None:
        native[native == IGNORED] = 0
    facts = {
        "count": slices.count,
        "size": slices.size,
        "step": slices.step,
        "points": _points(finer[:, ::LABEL_ZOOM, ::LABEL_ZOOM]),
        "parts": {k: asdict(v) for k, v in measure_parts(native, image.geometry).items()},
        "appearance": slices.appearance(),
        "shrink": math.sqrt(native[0][slices.box].size / math.prod(slices.size)),
    }
    with files.atomic(path.with_suffix(".json")) as scratch:
        scratch.with_suffix(".bin").write_bytes(buffer.data)
        scratch.write_text(json.dumps(facts))


def _points(labels: np.ndarray) -> dict[int, list[list[int]]]:
    """Voxels of each class, spread evenly over its slices, so that its small ends count too."""
    rng = np.random.default_rng(0)
    flat = labels.ravel()
    labelled = np.flatnonzero(flat)
    found = flat[labelled]
    points = {}
    for number in np.flatnonzero(np.bincount(found)[:IGNORED]).tolist():
        voxels = labelled[found == number]
        index = voxels // labels[0].size
        weights = np.bincount(index)[index] ** -0.5
        chosen = rng.choice(
            voxels,
            min(MAX_POINTS, max(16 * len(labels), labels.size // 2000)),
            p=weights / weights.sum(),
        )
        points[number] = np.column_stack(np.unravel_index(chosen, labels.shape)).tolist()
    return points
