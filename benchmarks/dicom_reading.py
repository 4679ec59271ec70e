"""Finding and reading a 300-slice 512×512 series, against SimpleITK's series reader."""

import runpy
import tempfile
from pathlib import Path

import timing

SHAPE = (512, 512, 300)


def write_series(folder):
    import numpy as np

    helpers = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "dicom_series.py"))
    volume = np.random.default_rng(0).integers(-1024, 3072, SHAPE[::-1], np.int16).T
    helpers["write_ct_series"](folder, volume, np.diag([-0.75, -0.75, 1.5, 1]))
    assert np.array_equal(with_lapformer(folder)(0), volume)


def with_lapformer(folder):
    from lapformer.io import read_image

    return lambda _: read_image(folder).array[0]


def with_simpleitk(folder):
    import SimpleITK

    def read(_):
        reader = SimpleITK.ImageSeriesReader()
        reader.SetFileNames(reader.GetGDCMSeriesFileNames(str(folder)))
        return reader.Execute()

    return read


def measure():
    """Our cost and the peer's, with the files in the page cache."""
    with tempfile.TemporaryDirectory() as folder:
        timing.apart(write_series, Path(folder))
        readers = with_lapformer, with_simpleitk
        return [timing.of_call(reader, Path(folder), warm_ups=1, repeats=5) for reader in readers]
