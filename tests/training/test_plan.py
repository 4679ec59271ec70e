"""What the plan makes of the data: planes, scales, resolution, and settings that must count."""

import inspect

import nibabel
import numpy as np
import pytest
from cases import ball, nifti, volume
from helpers import BRIEF, TINY, planned, write_photos
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image as Picture
from scipy.spatial.transform import Rotation

import lapformer
from lapformer import LapformerError
from lapformer.training.distortions import LATTICE
from lapformer.training.keywords import Keywords
from lapformer.training.sampling import Sampler
from lapformer.training.settings import Settings


def test_oblique_stacks_are_cut_in_their_own_plane(case, tmp_path):
    plan, cache = planned(case("oblique_stacks") / "data", tmp_path / "cache")
    trained = plan.spec.preprocessing
    assert trained.slice_mm == 8 and trained.size[0] == trained.size[1]
    assert {(entry.count, *entry.size) for entry in cache.entries} == {(12, *trained.size)}


@settings(max_examples=10)
@given(st.floats(0, 70), st.floats(0, 360))
def test_a_thick_sliced_scan_gets_the_same_mask_however_it_is_tilted(run, scan, tilt, towards):
    image, segmenter = nibabel.load(scan), lapformer.load(run)
    axis = np.array([np.cos(np.radians(towards)), np.sin(np.radians(towards)), 0])
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_rotvec(tilt * axis, degrees=True).as_matrix()
    straight = image.affine @ np.diag([1, 1, 2, 1])
    masks = [
        segmenter.predict(nibabel.Nifti1Image(image.dataobj, affine)).array
        for affine in (straight, turn @ straight)
    ]
    assert masks[0].any() and np.mean(masks[0] == masks[1]) > 0.9999


def test_single_sagittal_slices_are_seen_whole(tmp_path):
    for number in range(3):
        for part, array in zip(("images", "masks"), volume(number), strict=True):
            nifti(tmp_path / f"data/{part}/c{number}.nii.gz", array[None, :, :, 8], (1, 1, 1))
    run = lapformer.train(tmp_path / "data", tmp_path / "run", **BRIEF)
    trained = run.plan.spec.preprocessing
    assert trained.axes == "LIP" and trained.size == (64, 64) and trained.neighbours == (0,)
    assert lapformer.load(run).predict(tmp_path / "data/images/c0.nii.gz").array.shape == (
        1,
        48,
        48,
    )


@pytest.mark.parametrize("label_outside", [False, True])
def test_a_withdrawn_body_crop_leaves_no_trace_in_the_grid(tmp_path, label_outside):
    body = ball((100, 100, 6), (50, 50, 3), 25)
    ids = ball(body.shape, (8, 8, 3) if label_outside else (50, 50, 3), 5).astype(np.uint8)
    for number in range(3):
        hu = np.where(body, 40 + number, -1000).astype(np.int16)
        nifti(tmp_path / f"data/images/c{number}.nii.gz", hu, (3, 3, 5))
        nifti(tmp_path / f"data/masks/c{number}.nii.gz", ids, (3, 3, 5))
    given_ = {"working_size": 64, "window": (-200, 200)}
    plan, cache = planned(tmp_path / "data", tmp_path / "cache", **given_)
    trained = plan.spec.preprocessing
    assert trained.crop_to_body != label_outside
    assert trained.size == (64, 64) == pytest.approx(tuple(cache.entries[0].size), abs=2)
    assert (trained.spacing_mm == pytest.approx(300 / 64, abs=0.01)) == label_outside


@pytest.mark.parametrize(("given_", "factor"), [({}, 1), ({"window": (0, 2)}, 0.5)])
def test_float_pictures_share_one_scale(case, tmp_path, given_, factor):
    data = case("float_overshoot") / "data"
    _, cache = planned(data, tmp_path / "cache", no_validation=True, **given_)
    for row, path in enumerate(sorted(data.iterdir())):
        seen = cache.read(np.array([[0, 0, row, row]]), cache.canvas)[0].astype(float)
        assert seen.mean() == pytest.approx(factor * np.load(path)["image"].mean(), rel=0.01)


def test_thin_classes_get_a_finer_grid_than_thick_ones(tmp_path):
    data = write_photos(tmp_path / "data", size=(300, 400))

    def plan_for_a_bar(width):
        mask = np.zeros((300, 400), np.uint8)
        mask[50:250, 101 : 101 + width] = 255
        for path in (data / "masks").iterdir():
            Picture.fromarray(mask).save(path)
        return planned(data, tmp_path / "cache")[0]

    thin, thick = plan_for_a_bar(1), plan_for_a_bar(200)
    assert thin.spec.preprocessing.size == (300, 400) and thin.patch[1] < 400
    rows, columns = thick.spec.preprocessing.size
    assert rows < 200 and columns == pytest.approx(rows * 4 / 3, abs=1)
    said = [plan.describe(Settings.resolve(BRIEF))["Working grid"] for plan in (thin, thick)]
    assert ["shrunk" in line for line in said] == [False, True]


def test_only_central_classes_in_photos_are_mirrored(phantoms, tmp_path):
    assert planned(phantoms, tmp_path / "cache")[0].symmetry == "none"
    plan, _ = planned(write_photos(tmp_path / "data"), tmp_path / "cache")
    assert (
        plan.symmetry == "any" and not plan.spec.flips and plan.spec.classes == {255: "foreground"}
    )


def drawn_matrices(data, cache_folder, **given_):
    """For 40 crops of the paper's recipe: how the crop's axes lie in the slice."""
    given_ |= {"recipe": "paper", "working_size": 32, "batch_size": 40}
    plan, cache = planned(data, cache_folder, **given_)
    draws = Sampler(cache, plan, Settings.resolve(BRIEF | given_)).batch(0, range(40)).draws
    grid = draws[:, 7 : 7 + 2 * LATTICE**2].reshape(40, 2, LATTICE, LATTICE)
    return np.stack([grid[..., 2, -1] - grid[..., 2, 0], grid[..., -1, 2] - grid[..., 0, 2]], 2)


def test_the_papers_recipe_obeys_mirror_and_augmentation(tmp_path):
    data, cache = write_photos(tmp_path / "data"), tmp_path / "cache"
    assert (np.linalg.det(drawn_matrices(data, cache)) < 0).any()
    assert (np.linalg.det(drawn_matrices(data, cache, mirror=False)) > 0).all()
    assert np.ptp(drawn_matrices(data, cache, augmentation=0), axis=0).max() == 0


@pytest.mark.parametrize(
    ("given_", "message"),
    [
        ({"spacing_mm": 1}, "--spacing-mm needs scans"),
        ({"plane": "coronal"}, "--plane needs scans"),
        ({"neighbours": (-1, 0, 1)}, "--neighbours needs volumes"),
        ({"recipe": "paper", "pretrained": "auto"}, "starts from scratch"),
        ({"recipe": "paper", "tiles": True}, "leave out spacing_mm and tiles"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused(tmp_path, given_, message):
    with pytest.raises(LapformerError, match=message):
        planned(write_photos(tmp_path / "data"), tmp_path / "cache", **given_)


def test_tiles_keep_their_scale_on_larger_pictures(case):
    folder = case("tiles_then_large")
    run = lapformer.train(folder / "data", folder / "run", steps=60, **TINY, learning_rate=0.02)
    lapformer.predict(folder / "new", run, folder / "masks")
    for name in ("tile", "x2", "x4", "x10"):
        pair = (folder / part / f"{name}.png" for part in ("masks", "truth"))
        assert lapformer.evaluate(*pair).mean["dice"] > 0.85


@pytest.mark.soak
def test_tiny_lesions_in_large_photos_are_found(case):
    folder = case("tiny_lesions")
    given_ = {"steps": 100, "pretrained": "none", "precision": "float32"}
    run = lapformer.train(folder / "data", folder / "run", **given_)
    assert run.result["validation"]["mean"]["dice"] > 0.85


def test_every_setting_is_a_typed_keyword():
    assert inspect.get_annotations(Keywords).keys() == Settings.model_fields.keys()
