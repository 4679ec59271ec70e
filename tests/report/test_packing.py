import json
import zlib
from base64 import b64decode

import numpy as np

from lapformer.io.image import Geometry, Image, Mask
from lapformer.report import packing


def test_masks_are_packed_without_loss_whatever_their_ids():
    labels = np.array([[0, 600, 200], [7, 9000, 600]], np.uint16)
    case = json.loads(
        packing.pack_case(None, Mask(labels, Geometry((2, 3))), None, None, {200: "a", 600: "b"})
    )
    assert list(zlib.decompress(b64decode(case["predicted"]))) == [0, 2, 1, 0, 0, 2]


def test_a_scan_that_does_not_compress_is_thinned_along_its_fine_axes(monkeypatch):
    monkeypatch.setattr(packing, "MAX_BYTES", 100_000)
    grid = Geometry((160, 160, 10), np.diag([1.0, 1.0, 5.0, 1.0]))
    noise = np.random.default_rng(0).integers(3, size=grid.shape, dtype=np.uint8)
    packed = packing.pack_case(
        Image(noise[None], grid), Mask(noise, grid), None, noise, {1: "a", 2: "b"}
    )
    slices, rows, columns = json.loads(packed)["shape"]
    assert len(packed) <= 100_000
    assert slices == 10 and 40 < rows == columns < 160
