"""The models inside the package, and the demo."""

import subprocess
import sys

import cv2
import numpy as np
import pytest
from dicom_series import write_ct_series
from helpers import dice

import lapformer
from lapformer.cli import main
from lapformer.data.presets import SYNAPSE_CLASSES
from lapformer.io import align
from lapformer.io.image import Geometry
from lapformer.model.store import READY_MODELS, ready_models


def test_they_are_small_and_have_cards():
    assert ready_models() == ["abdomen-ct", "skin-lesion"]
    for name in ready_models():
        assert sum(path.stat().st_size for path in (READY_MODELS / name).iterdir()) < 12e6
        assert "research" in (READY_MODELS / name / "README.md").read_text()
        spec = lapformer.load(name).spec
        assert spec.reference.features and spec.provenance["credit"] and spec.provenance["terms"]
    assert lapformer.load("abdomen-ct").classes == SYNAPSE_CLASSES


@pytest.mark.parametrize("size", [(150, 200), (1100, 800)])
def test_skin_lesion_outlines_a_dark_spot_and_looks_at_it(size, tmp_path):
    rows, columns = np.mgrid[: size[0], : size[1]] / min(size)
    spot = np.hypot(rows - 0.5, columns - 0.55) < 0.25
    photo = np.where(spot[..., None], (110.0, 70, 50), (220.0, 175, 155))
    photo = cv2.GaussianBlur(photo, (0, 0), min(size) / 100).astype(np.uint8)
    assert dice(lapformer.load("skin-lesion").predict(photo).array == 255, spot) > 0.85
    cv2.imwrite(tmp_path / "photo.png", photo[..., ::-1])
    lapformer.explain(tmp_path / "photo.png", "skin-lesion", tmp_path)
    heat = np.load(tmp_path / "gradcam.npz")["map"]
    assert heat.reshape(size)[spot].mean() > 3 * heat.reshape(size)[~spot].mean()


def test_a_scan_as_a_clinical_dicom_series_gives_the_mask_of_its_nifti(shared, tmp_path):
    image = lapformer.read_image(shared / "data/synapse/img/img0001.nii.gz")
    small = image.array[0].astype(np.float32)
    hu = np.full((512, 512, small.shape[2]), -1000, np.int16)
    for index in range(small.shape[2]):
        plane = cv2.resize(small[:, :, index], (448, 448))
        plane[plane < -124.9], plane[plane > 274.9] = -1000, 1200
        hu[32:-32, 32:-32, index] = plane.round()
    to_small = np.diag([256 / 448, 256 / 448, 1, 1])
    to_small[:2, 3] = (0.5 - 32) * 256 / 448 - 0.5
    write_ct_series(tmp_path, hu, image.geometry.affine @ to_small)

    segmenter = lapformer.load("abdomen-ct")
    grid = Geometry(hu.shape, image.geometry.affine @ to_small)
    from_dicom = align(segmenter.predict(tmp_path), grid, ("DICOM", "NIfTI")).array
    of_same_voxels = segmenter.predict(hu, affine=grid.affine).array
    assert min(dice(from_dicom == i, of_same_voxels == i) for i in SYNAPSE_CLASSES) > 0.999

    # Enlarging blurs, which moves the borders of this scan's gallbladder: the model half finds it.
    nearest = 32 + ((np.arange(256) + 0.5) * 448 / 256).astype(int)
    back, expected = from_dicom[nearest][:, nearest], segmenter.predict(image).array
    assert np.mean([dice(back == i, expected == i) for i in (1, 2, 3, 6, 7, 8, 11)]) > 0.97


def test_the_demo(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path), "--minutes", "0.15"]) == 0
    assert "synthetic" in capsys.readouterr().out
    assert len(list(tmp_path.glob("predictions/*.nii.gz"))) == 4
    assert (tmp_path / "scores" / "classes.png").exists()
    assert main(["demo", "--out", str(tmp_path / "scores")]) == 2


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from lapformer.cli import main; main(['train', '--help']);"
        "assert not {'torch', 'numpy'} & set(sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert "--minutes" in done.stdout
