"""The loss, the optimiser and the augmentation, each by itself."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from lapformer import LapformerError, LaplacianFormer
from lapformer.training.augmentation import Augmenter
from lapformer.training.distortions import draw_fast, draw_paper, pack
from lapformer.training.losses import Objective, dice_and_cross_entropy
from lapformer.training.optimisers import Optimisers, orthogonalise
from lapformer.training.settings import Settings


@given(st.integers(0, 99))
def test_the_loss_and_its_gradient_are_the_papers(seed):
    torch.manual_seed(seed)
    logits, labels = torch.randn(2, 3, 5, 4, requires_grad=True), torch.randint(4, (2, 5, 4))
    targets = F.one_hot(labels, 4)[..., :3].permute(0, 3, 1, 2).float()  # 3 is ignored
    p, t = (x.permute(0, 2, 3, 1)[labels < 3] for x in (logits.softmax(dim=1), targets))
    dice = (2 * (p * t).sum(0) + 1e-5) / ((p * p).sum(0) + (t * t).sum(0) + 1e-5)
    expected = 0.6 * (1 - dice.mean()) + 0.4 * F.cross_entropy(logits, labels, ignore_index=3)
    (loss,) = dice_and_cross_entropy((logits, targets))
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each, logits) for each in (loss, expected)))


@given(st.integers(0, 99))
def test_the_gradient_is_autograds_on_soft_and_partly_ignored_targets(seed):
    torch.manual_seed(seed)
    logits = torch.randn(2, 3, 5, 4, requires_grad=True)
    counted = torch.randint(5, (2, 1, 5, 4)) / 4
    t, p = torch.randn(2, 3, 5, 4).softmax(dim=1) * counted, logits.softmax(dim=1) * counted
    overlap, squares = (p * t).sum((0, 2, 3)), (p * p + t * t).sum((0, 2, 3))
    dice = (2 * overlap + 1e-5) / (squares + 1e-5)
    expected = 0.6 * (1 - dice.mean()) - 0.4 * (t * logits.log_softmax(dim=1)).sum() / t.sum()
    (loss,) = dice_and_cross_entropy((logits, t))
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each, logits) for each in (loss, expected)))


@pytest.mark.parametrize("shape", [(2, 16, 64), (1, 64, 16)])
def test_orthogonalising_evens_the_singular_values(shape):
    torch.manual_seed(0)
    values = torch.linalg.svdvals(orthogonalise(1e-3 * torch.randn(shape)))
    assert values.min() > 0.6 and values.max() < 1.25


def test_the_papers_recipe():
    settings = Settings.resolve({"recipe": "paper"})
    optimisers = Optimisers(Objective(LaplacianFormer(), 0), settings, bf16=False)
    update = optimisers.updates[0]
    assert (settings.size, settings.batch_size) == ("paper", 24)
    assert (type(update).__name__, update.decay) == ("Sgd", 1e-4)
    assert optimisers.schedule(5, 0.5) == pytest.approx(0.05 * 0.5**0.9) == update.rate.item()


@pytest.mark.parametrize(
    ("given_", "message"),
    [
        ({"minutes": 1, "steps": 2}, "only one of"),
        ({"minutes": float("nan")}, "minutes"),
        ({"stepz": 2}, "stepz: there is no such setting"),
        ({"window": (5, 1)}, "window"),
    ],
)
def test_bad_settings_are_named(given_, message):
    with pytest.raises(LapformerError, match=message):
        Settings.resolve(given_)


def augmented(distortion, images, labels):
    size = np.array([48, 32])
    draws = torch.from_numpy(pack(distortion, size / 2, size, size, 0))[None]
    return Augmenter(1, (32, 48), torch.device("cpu"))(images, labels, draws)


def test_no_augmentation_changes_nothing():
    images, labels = torch.rand(1, 1, 32, 48), torch.randint(3, (1, 1, 32, 48))
    crop, drawn = augmented(draw_fast(np.random.default_rng(0), 1, 0, "none"), images, labels)
    torch.testing.assert_close(crop, 2 * images - 1, atol=1e-4, rtol=0)
    assert torch.equal(drawn.long(), labels)


@given(st.integers(0, 999), st.booleans())
def test_labels_move_with_the_image(seed, paper):
    rng = np.random.default_rng(seed)
    labels = torch.zeros(1, 1, 32, 48)
    labels[..., 8:24, 8:26] = 1
    distortion = draw_paper(rng, 1, 1, "any") if paper else draw_fast(rng, 1, 1, "any")
    crop, drawn = augmented(distortion, 0.8 * labels, labels)
    assert ((crop > crop.max() / 2 - 0.5) == (drawn == 1)).float().mean() > 0.96


@given(st.integers(0, 999))
def test_left_stays_left_unless_mirroring_is_on(seed):
    matrix = draw_fast(np.random.default_rng(seed), 1, 2, "none").matrix
    assert (np.diag(matrix) > 0).all()
