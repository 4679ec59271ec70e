"""The random part of augmentation: what happens to each crop, as a few numbers."""

from typing import Literal, NamedTuple

import numpy as np

LATTICE = 5  # control points a side, for the warp and the shading
NOISE_OFFSETS = 1 << 16

Symmetry = Literal["none", "left-right", "any"]  # the flips and turns that the data allows


class Distortion(NamedTuple):
    """What happens to one slice, about the centre of its crop. Intensities are on a 0..1 scale."""

    matrix: np.ndarray  # 2×2: from an offset in the crop to one in the slice, as (x, y)
    warp: np.ndarray  # (2, LATTICE, LATTICE), in crop sides
    shading: np.ndarray  # (channels, LATTICE, LATTICE), a factor
    curve: tuple[float, float, float] = (0.0, 0.0, 0.0)  # x + a·x(1 − x) + b·max(x − knee, 0)
    offset: float = 0.0
    blur: float = 0.0  # the share of a σ = 1 blur; below 0 sharpens
    noise: float = 0.0  # σ
    shift: np.ndarray = np.zeros(2)  # (x, y), in crop sides


def _rotation(degrees: float) -> np.ndarray:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, -sin], [sin, cos]])


def draw_fast(
    rng: np.random.Generator, channels: int, strength: float, symmetry: Symmetry
) -> Distortion:
    def spread(limit: float, *shape: int) -> np.ndarray:
        """Small changes are the likeliest, so that most crops look like real ones."""
        return strength * limit * rng.triangular(-1, 0, 1, shape)

    def sometimes(chance: float) -> float:
        return float(rng.random() < chance * strength)

    is_free = symmetry == "any"
    turn = rng.uniform(-180, 180) if is_free and strength else spread(25).item()
    scales = np.exp(spread(0.5 if is_free else 0.25) + spread(0.12, 2))
    if symmetry != "none" and strength and rng.random() < 0.5:
        scales[0] *= -1
    gains = np.exp(spread(0.2) + spread(0.15, channels, 1, 1) * (channels > 1))
    return Distortion(
        matrix=_rotation(turn) * scales,
        warp=spread(0.05, 2, LATTICE, LATTICE),
        shading=gains * np.exp(spread(0.15, LATTICE, LATTICE)),
        # The bend at the knee is what more or less contrast agent does.
        curve=(
            spread(0.5).item(),
            sometimes(0.25) * rng.uniform(-0.7, 0.5),
            rng.uniform(0.35, 0.55),
        ),
        offset=spread(0.05).item(),
        blur=sometimes(0.25) * rng.uniform(-0.7, 1),
        noise=sometimes(0.25) * rng.uniform(0, 0.05),
    )


def frame_fast(
    rng: np.random.Generator, slack: np.ndarray, focus: np.ndarray | None, strength: float
) -> tuple[np.ndarray, float]:
    """Where the crop lies, and a factor on the distance to the neighbouring slices.

    All are (x, y) from the slice's centre, in crop sides: `slack` is how far the crop can move
    within the slice, and `focus` a labelled voxel that it should hold.
    """
    aim = rng.uniform(-slack, slack) if focus is None else focus
    aim = np.clip(aim + 0.25 * rng.uniform(-1, 1, 2), -slack, slack)
    overhang = 0.08 * strength * rng.uniform(-1, 1, 2)
    return aim + overhang, np.exp(0.4 * strength * rng.uniform(-1, 1))


def frame_whole(*_: object) -> tuple[np.ndarray, float]:
    return np.zeros(2), 1.0


def draw_paper(
    rng: np.random.Generator, channels: int, strength: float, symmetry: Symmetry
) -> Distortion:
    """Up to four of the paper's ten changes; `strength` scales how many."""
    names = ("flip", "flop", "noise", "blur", "contrast", "scale", "turn", "shear", "warp", "shift")
    count = round(strength * rng.integers(5))
    on = dict(zip(names, rng.permutation(len(names)) < count, strict=True))
    flips = np.where(
        [symmetry != "none" and on["flip"], symmetry == "any" and on["flop"]],
        rng.choice([-1, 1], 2),
        1,
    )
    shear = np.array([[1, on["shear"] * np.tan(np.radians(rng.uniform(-16, 16)))], [0, 1]])
    scales = rng.uniform(0.5, 2, 2) if on["scale"] else 1
    contrast = rng.uniform(0.5, 1.5) if on["contrast"] else 1.0
    return Distortion(
        matrix=_rotation(on["turn"] * rng.uniform(-40, 40)) @ shear * flips / scales,
        warp=on["warp"] * rng.normal(0, rng.uniform(0.008, 0.03), (2, LATTICE, LATTICE)),
        shading=np.full((channels, LATTICE, LATTICE), contrast),
        offset=(1 - contrast) / 2,
        blur=float(on["blur"]),
        noise=on["noise"] * 0.005,
        shift=on["shift"] * rng.uniform(-0.2, 0.2, 2),
    )


def pack(
    distortion: Distortion, centre: np.ndarray, patch: np.ndarray, canvas: np.ndarray, noise_at: int
) -> np.ndarray:
    """One row of numbers for `Augmenter`. `centre`, `patch` and `canvas` are (x, y) in pixels."""
    line = np.linspace(-0.5, 0.5, LATTICE)
    offsets = (np.stack(np.meshgrid(line, line)) + distortion.warp).reshape(2, -1)
    points = distortion.matrix @ (offsets * (patch - 1)[:, None]) + centre[:, None]
    grid = 2 * points / canvas[:, None] - 1
    scalars = [*distortion.curve, distortion.offset, distortion.blur, distortion.noise, noise_at]
    return np.concatenate([scalars, grid.ravel(), distortion.shading.ravel()], dtype=np.float32)
