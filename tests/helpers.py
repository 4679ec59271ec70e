"""What several test files share."""

import subprocess
import sys

import numpy as np
from designs import TESTS_GRAPHS, TINY_DESIGN
from PIL import Image as Picture

from lapformer.model.store import open_model

TINY = TINY_DESIGN | {"batch_size": 4, "device": "cpu", "precision": "float32"}
BRIEF = TINY | {"steps": 3}
WITH_KEPT_GRAPHS = f"""
import pathlib, runpy
from lapformer.model import onnx_graph
onnx_graph.KEPT_IN.append(pathlib.Path({str(TESTS_GRAPHS)!r}))
runpy.run_module("lapformer", run_name="__main__")
"""


def planned(data, cache, **given):
    """The plan and the cache of a brief run."""
    from lapformer.hardware import choose_device
    from lapformer.training.planner import make_plan, open_training_data
    from lapformer.training.settings import Settings

    settings = Settings.resolve(BRIEF | given)
    return make_plan(open_training_data(data, settings), settings, choose_device("cpu"), cache)


def flags(settings):
    """Keywords as command-line words."""
    return [
        str(word)
        for name, value in settings.items()
        for word in (f"--{name.replace('_', '-')}", *np.atleast_1d(value))
    ]


def start(*arguments, **options):
    program = ["-c", WITH_KEPT_GRAPHS] if arguments[0] == "train" else ["-m", "lapformer"]
    command = [sys.executable, *program, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, **pipes, **options)


def dice(first, second):
    return 2 * np.sum(first & second) / (np.sum(first) + np.sum(second))


def weight_gap(first, second):
    """The largest difference between two models' weights."""
    ours, theirs = open_model(first).weights, open_model(second).weights
    assert ours.keys() == theirs.keys()
    return max(np.abs(ours[name] - theirs[name]).max() for name in ours)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write_photos(folder, count=8, centres=((0.5, 0.5),), ids=(255,), size=(48, 64)):
    """Dark discs on a light ground, one near each centre (row, column), in images/ and masks/."""
    rng = np.random.default_rng(0)
    rows, columns = np.mgrid[: size[0], : size[1]]
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True)
    for number in range(count):
        mask = np.zeros(size, np.uint8 if max(ids) < 256 else np.uint16)
        for centre, class_id in zip(centres, ids, strict=True):
            row, column = np.multiply(centre, size) + rng.uniform(-3, 3, 2)
            mask[np.hypot(rows - row, columns - column) < rng.uniform(7, 11)] = class_id
        photo = np.where(mask[..., None], (90, 50, 40), (220, 170, 150))
        photo = (photo + rng.normal(0, 25, (*size, 3))).clip(0, 255).astype(np.uint8)
        Picture.fromarray(photo).save(folder / "images" / f"photo{number}.png")
        Picture.fromarray(mask).save(folder / "masks" / f"photo{number}.png")
    return folder
