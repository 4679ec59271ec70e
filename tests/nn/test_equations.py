"""Each fast form against its equation, written out plainly in float64."""

import numpy as np
import pytest
import torch
from scipy import ndimage
from torch.nn import functional as F

from lapformer.nn import attention
from lapformer.nn.attention import (
    EfficientAttention,
    FrequencyAttention,
    LaplacianPyramid,
    SoftmaxAttention,
)
from lapformer.nn.bridge import Bridge
from lapformer.nn.gradients import sum_of_squares
from lapformer.nn.heads import ExpandHead
from lapformer.nn.layers import Expand, FeedForward, Shortcut, depthwise

SIZES = [(7, 5), (2, 3)]  # more tokens than channels, and fewer


def built(kind, *arguments):
    torch.manual_seed(0)
    module = kind(*arguments).double().requires_grad_(False)
    for parameter in module.parameters():
        parameter.add_(0.3 * torch.randn_like(parameter))
    return module


def feature_map(size, width=16):
    return torch.randn(1, *size, width, dtype=torch.float64)


def same(ours, expected):
    torch.testing.assert_close(ours.double().reshape(expected.shape), expected, atol=2e-5, rtol=0)


def omega(x, levels):
    def context(a):
        a = torch.as_tensor(a).flatten(0, 1)
        return a.softmax(dim=0).T @ a

    level_map = x[0].numpy()
    total = context(level_map).softmax(dim=1)
    for level in range(1, levels):
        sigma = 1.6 * 2 ** ((level - 1) / 3)
        blurred = ndimage.gaussian_filter(
            level_map, sigma, radius=level, axes=(0, 1), mode="constant"
        )
        total, level_map = total + context(level_map - blurred), blurred
    return total


def efficient(attention, u):
    q, k = attention.queries(u).softmax(dim=1), attention.keys(u).softmax(dim=0)
    return q, attention.reprojection(q @ (k.T @ attention.values(u)))


@pytest.mark.parametrize("levels", [1, 2, 3, 4])
def test_pyramid(levels):
    pyramid, x = built(LaplacianPyramid, 16, levels), feature_map((7, 9))
    same(pyramid(x), omega(x, levels))


@pytest.mark.parametrize("size", SIZES)
def test_efficient_attention(size):
    attention, x = built(EfficientAttention, 16), feature_map(size)
    same(attention(x), efficient(attention, x.view(-1, 16))[1])


@pytest.mark.parametrize("size", SIZES)
def test_frequency_attention(size):
    attention, x = built(FrequencyAttention, 16, 3), feature_map(size)
    q, plain = efficient(attention, x.view(-1, 16))
    a, b = attention.blend.T
    same(attention(x), a * plain + b * (q @ omega(x, 3)))


def test_softmax_attention():
    attention, x = built(SoftmaxAttention, 16), feature_map((4, 5))
    u = x.view(-1, 16)
    weights = (attention.queries(u) @ attention.keys(u).T / 4).softmax(dim=1)
    same(attention(x), attention.reprojection(weights @ attention.values(u)))


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize(("width", "p"), [(16, 4), (64, 8), (96, 8), (128, 16), (320, 16)])
def test_shortcut(width, p, mixed):
    shortcut, x = built(Shortcut, width, mixed), feature_map((3, 5), width)
    tokens = x.view(width, -1).T if mixed else x.view(-1, width)
    rows = [F.gelu(shortcut.right(token.reshape(-1, p))) for token in tokens]
    same(shortcut(x), torch.stack([shortcut.left(matrix.T).T.flatten() for matrix in rows]))


def test_feed_forward():
    layer, x = built(FeedForward, 16), feature_map((5, 4))
    h = layer.widen(x)
    mixed = layer.mix(h.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
    same(layer(x), layer.narrow(F.gelu(layer.norm(h + mixed))))


def test_bridge():
    widths = (4, 8, 12, 20)
    bridge = built(Bridge, widths, (1, 1, 1, 1))
    maps = [feature_map((5 - i, 6 - i), width) for i, width in enumerate(widths)]
    pairs = [(level, x.flatten(0, 2)) for level, x in zip(bridge.levels, maps, strict=True)]
    g = sum(level.keys(f).softmax(dim=0).T @ level.values(f) for level, f in pairs)
    for (level, f), x, ours in zip(pairs, maps, bridge(maps), strict=True):
        m, r = f.shape[1] // 4, torch.zeros_like(f)
        for j in range(m):
            r[:, j::m] = level.queries(f)[:, j::m].softmax(dim=1) @ g
        b = x + r.view(x.shape)
        same(ours, b + level.feed_forward(level.norm(b)))


def expanded(layer, x, r):
    channels = layer.linear(x)[0].unflatten(2, (r * r, -1))
    result = torch.zeros(r * x.shape[1], r * x.shape[2], channels.shape[3], dtype=x.dtype)
    for u, v in np.ndindex(r, r):
        result[u::r, v::r] = channels[:, :, r * u + v]
    return layer.norm(result)


def test_expand_cuts_to_an_odd_skip():
    layer, x, skip = built(Expand, 16, 8), feature_map((3, 2)), feature_map((5, 4), 2)
    same(layer(x, skip), torch.cat([expanded(layer, x, 2)[:5], skip[0]], dim=2))


def test_folded_head():
    head, x = built(ExpandHead, 16, 3), feature_map((3, 2))
    same(head(x, x), head.classifier(expanded(head, x, 4)).permute(2, 0, 1))


@pytest.mark.parametrize("sides", [(9, 12), (2, 3)])
def test_the_hand_written_gradients_are_autograds(sides):
    torch.manual_seed(0)
    shapes = (2, *sides, 8), (8, 1, 7, 7), (8,)
    x, kernel, bias = inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    ours = sum_of_squares(depthwise(x, kernel, bias))[..., 0]
    plain = F.conv2d(x.permute(0, 3, 1, 2), kernel, bias, padding=3, groups=8).square().sum(dim=1)
    outer = torch.randn_like(plain)
    gradients = [torch.autograd.grad(y, inputs, outer) for y in (ours, plain)]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(("bf16", "tolerance"), [(False, 1e-5), (True, 0.03)])
def test_the_contexts_gradient_is_autograds(bf16, tolerance):
    torch.manual_seed(0)
    keys, values = inputs = [torch.randn(2, 9, width, requires_grad=True) for width in (4, 5)]
    with torch.autocast("cpu", enabled=bf16):
        ours = attention.context(keys, values)
    outer = torch.randn_like(ours)
    gradients = [
        torch.autograd.grad(y, inputs, outer) for y in (ours, keys.softmax(dim=1).mT @ values)
    ]
    torch.testing.assert_close(*gradients, atol=tolerance, rtol=0)
