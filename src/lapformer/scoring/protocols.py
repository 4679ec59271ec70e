"""The scoring rules: what one class of one case is given under each protocol."""

from numbers import Real
from typing import TYPE_CHECKING

from lapformer.data.presets import PROTOCOLS, Protocol
from lapformer.errors import LapformerError
from lapformer.scoring.overlap import Confusion

if TYPE_CHECKING:  # tables need only the names here, and should not wait for SciPy
    from lapformer.scoring.surface import SurfaceDistances

Scores = dict[str, float | None]

DISTANCES = ("hd95", "mean_surface_distance")
JACCARD_CUT = 0.65  # the thresholded score counts a lower one as zero


def check_rules(protocol: str, tolerance: float) -> None:
    if protocol not in PROTOCOLS:
        choices = ", ".join(PROTOCOLS)
        raise LapformerError(f"There is no protocol {protocol!r}. Choose one of {choices}.")
    if not isinstance(tolerance, Real) or not 0 <= tolerance < float("inf"):
        raise LapformerError(f"--tolerance-mm must be zero or more, not {tolerance!r}.")


def apply_rules(
    protocol: Protocol,
    counts: Confusion,
    distances: SurfaceDistances | None,
    diagonal: float,
    tolerance: float,
) -> Scores:
    """Score one class. `distances` is None where either side lacks it."""
    scores = counts.scores()
    if protocol.forgives:
        if distances:
            scores["hd95"] = distances.pooled_hd95()
        else:  # the published tables' script gives an invented organ full marks
            overlap = float(counts.predicted > 0)
            scores = {"dice": overlap, "jaccard": overlap, "hd95": 0.0}
    elif (jaccard := scores["jaccard"]) is None:
        scores = {}  # rightly absent
    else:
        scores |= {
            "hd95": distances.hd95() if distances else diagonal,
            "mean_surface_distance": distances.mean() if distances else diagonal,
            "surface_dice": distances.share_within(tolerance) if distances else 0.0,
            "thresholded_jaccard": jaccard if jaccard >= JACCARD_CUT else 0.0,
        }
    return {name: scores.get(name) for name in protocol.scores}
