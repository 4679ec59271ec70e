"""`explain` on the default network, and on slices that are cut into tiles."""

import nibabel
import numpy as np
import torch

import lapformer
from lapformer.api.explain import responses_at
from lapformer.model import tiles
from lapformer.model.preprocess import Slices
from lapformer.model.segmenter import Segmenter
from lapformer.model.store import Model
from lapformer.nn.network import build_network
from lapformer.nn.probes import grad_cam


def test_a_network_on_a_convnext_encoder_is_probed(phantoms):
    spec = lapformer.load("abdomen-ct").spec
    spec = spec.but(architecture=spec.architecture.but(backbone="convnext-atto"))
    network = build_network(spec.architecture).eval()
    segmenter = Segmenter([Model(spec, {}, b"")])
    segmenter.network = network
    image = lapformer.read_image(phantoms / "images/synthetic_00.nii.gz")
    blocks = responses_at(segmenter, Slices(image, spec.preprocessing), 5)
    assert [block.name for block in blocks] == ["encoder 3.1", "encoder 4.1", "decoder 3.1"]
    assert all(0 < block.frequency_share < 1 and block.bands for block in blocks)
    noise = torch.randn(1, spec.architecture.in_channels, 64, 96, generator=torch.Generator())
    heat = grad_cam(network, noise, int(network(noise).argmax(dim=1).flatten().mode().values))
    assert heat.shape == (64, 96) and heat.max() > 0


def test_grad_cam_is_blended_over_tiles(run, phantoms, tmp_path, monkeypatch):
    monkeypatch.setattr(tiles, "MAX_SIDE", 48)
    monkeypatch.setattr(tiles, "UNCUT_RATIO", 1)
    monkeypatch.setattr(tiles, "OVERLAP", 16)
    scan = nibabel.load(phantoms / "images/synthetic_00.nii.gz")
    twice = np.concatenate([scan.get_fdata(dtype=np.float32)] * 2)
    nibabel.Nifti1Image(twice, scan.affine).to_filename(tmp_path / "wide.nii.gz")
    lapformer.explain(tmp_path / "wide.nii.gz", run, tmp_path, "smooth")
    heat = nibabel.load(tmp_path / "gradcam.nii.gz").get_fdata().reshape(twice.shape)
    inside = lapformer.load(run).predict(tmp_path / "wide.nii.gz").array == 1
    for half in (slice(0, 64), slice(64, None)):
        assert heat[half][inside[half]].mean() > 3 * heat[half][~inside[half]].mean()
