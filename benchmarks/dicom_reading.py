"""Finding and reading a 300-slice CT series, against SimpleITK's series reader in the same run."""

import json
import runpy
import tempfile
import time
from pathlib import Path

import numpy as np
import SimpleITK

from lapformer.io import find_sources, read_image

SHAPE = (512, 512, 300)
REPEATS = 5


def read_with_lapformer(folder: Path) -> np.ndarray:
    return read_image(find_sources([folder]).sources[0]).array[0]


def read_with_simpleitk(folder: Path) -> SimpleITK.Image:
    reader = SimpleITK.ImageSeriesReader()
    reader.SetFileNames(reader.GetGDCMSeriesFileNames(str(folder)))
    return reader.Execute()


def measure() -> dict[str, float]:
    """The best of a few alternating runs of each reader, with the files in the page cache."""
    helpers = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "dicom_series.py"))
    volume = np.random.default_rng(0).integers(-1024, 3072, SHAPE[::-1], np.int16).T
    seconds: dict[object, list[float]] = {read_with_lapformer: [], read_with_simpleitk: []}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        helpers["write_ct_series"](folder, volume, np.diag([-0.75, -0.75, 1.5, 1]))
        assert np.array_equal(read_with_lapformer(folder), volume)
        assert np.array_equal(SimpleITK.GetArrayFromImage(read_with_simpleitk(folder)).T, volume)
        for read in [read_with_lapformer, read_with_simpleitk] * REPEATS:
            start = time.perf_counter()
            read(folder)
            seconds[read].append(time.perf_counter() - start)
    ours, theirs = map(min, seconds.values())
    return {"lapformer_seconds": ours, "simpleitk_seconds": theirs, "ratio": ours / theirs}


def main() -> None:
    print(json.dumps({name: round(value, 3) for name, value in measure().items()}))


if __name__ == "__main__":
    main()
