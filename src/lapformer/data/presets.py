"""Facts about public data sets: their split, classes and window. No tuning belongs here."""

import random
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Literal

from lapformer.data.dataset import Case, Dataset, Legend
from lapformer.data.options import DataOptions
from lapformer.errors import LapformerError
from lapformer.io.image import Modality
from lapformer.labels import Labels

SYNAPSE_CLASSES = {
    1: "spleen",
    2: "right kidney",
    3: "left kidney",
    4: "gallbladder",
    5: "oesophagus",
    6: "liver",
    7: "stomach",
    8: "aorta",
    9: "inferior vena cava",
    10: "portal and splenic veins",
    11: "pancreas",
    12: "right adrenal gland",
    13: "left adrenal gland",
}
# The paper's eight organs, as TransUNet's files and the authors' checkpoints number them.
TRANSUNET_CLASSES = {
    number: SYNAPSE_CLASSES[original]
    for number, original in enumerate((8, 4, 3, 2, 6, 11, 1, 7), start=1)
}
SYNAPSE_WINDOW_HU = (-125.0, 275.0)
SYNAPSE_TRAIN = (5, 6, 7, 9, 10, 21, 23, 24, 26, 27, 28, 30, 31, 33, 34, 37, 39, 40)
SYNAPSE_TEST = (1, 2, 3, 4, 8, 22, 25, 29, 32, 35, 36, 38)
ISIC_SPLIT = (1815, 259, 520)
NUMBERINGS = {"synapse": SYNAPSE_CLASSES, "transunet": TRANSUNET_CLASSES}
PAPER_ORGANS = tuple(TRANSUNET_CLASSES.values())  # in the order of the paper's tables


@dataclass(frozen=True)
class Protocol:
    """How a data set's published scores depart from the standard rules.

    Attributes:
        organs: The classes of its tables, in their order.
        forgives: An invented class has Dice 1, and a missed one HD95 0. Distances are in voxels,
            with both directions pooled.
        pools_pixels: Its tables also count the pixels of all images together.
    """

    scores: tuple[str, ...] = (
        *("dice", "jaccard", "hd95", "mean_surface_distance", "surface_dice"),
        *("sensitivity", "specificity", "accuracy"),
    )
    organs: tuple[str, ...] = ()
    forgives: bool = False
    pools_pixels: bool = False
    caution: str = ""


PROTOCOLS = {
    "standard": Protocol(),
    "synapse": Protocol(
        ("dice", "jaccard", "hd95"),
        PAPER_ORGANS,
        forgives=True,
        caution="The synapse rules reward some failures (an invented organ has Dice 1, a missed "
        "one HD95 0) and measure in voxels. Use them only to compare with published tables.",
    ),
    "isic": Protocol(
        (*Protocol().scores, "thresholded_jaccard"),
        pools_pixels=True,
        caution="The paper pools pixels. ISIC 2017 ranks by Jaccard per image, and 2018 by its "
        "cut form.",
    ),
}


@dataclass(frozen=True)
class Preset:
    """What is known of a public data set.

    Attributes:
        arrange: Picks its cases, and gives them their split and class names.
        classes: Those that are trained unless others are asked for; empty for all.
        window: In the units of the raw scans. See `Dataset.windowed`.
        validates: Whether training cases are held back, where no fold is asked for.
        pretrained: "none" where our own starting weights have seen these cases.
    """

    arrange: Callable[[Dataset], Dataset]
    classes: tuple[str, ...] = ()
    modality: Modality | None = None
    window: tuple[float, float] | None = None
    validates: bool = True
    pretrained: Literal["none"] | None = None


def numbering_of(ids: Collection[int]) -> str | None:
    """Which of `NUMBERINGS` a truth with these ids has.

    Every scan has the paper's organs, except perhaps the gallbladder.
    """
    for title, names in NUMBERINGS.items():
        needed = {i for i, name in names.items() if name in PAPER_ORGANS and name != "gallbladder"}
        if needed <= set(ids) <= set(names):
            return title
    return None


def is_transunet(dataset: Dataset) -> bool:
    """TransUNet's files are already windowed to 0..1, and number the organs their own way."""
    return dataset.cases[0].masks[0].source.format == "arrays"


def synapse(dataset: Dataset) -> Dataset:
    """The paper's 18 training and 12 test cases, with named organs."""
    # The whole download also has each scan registered to every other, as `img0037-0001`.
    cases = [
        replace(case, split="train" if number in SYNAPSE_TRAIN else "test")
        for case in dataset.cases
        if (number := _case_number(case)) in SYNAPSE_TRAIN + SYNAPSE_TEST
        and not re.search(r"\d{4}-\d{4}", case.name)
    ]
    if not any(case.split == "train" for case in cases):
        raise LapformerError(
            f"{dataset.root} holds none of Synapse's training cases (0005, 0006, …). "
            "Leave out --preset to train on other data."
        )
    names = TRANSUNET_CLASSES if is_transunet(dataset) else SYNAPSE_CLASSES
    legend = Legend(Labels(names))
    return replace(dataset, cases=tuple(cases), legend=legend, windowed=is_transunet(dataset))


def isic(dataset: Dataset) -> Dataset:
    """ISIC 2018's training images, sorted, shuffled with a fixed seed and cut as in the paper."""
    if len({case.split for case in dataset.cases}) > 1:
        raise LapformerError(
            f"{dataset.root} has a split of its own. Leave out --preset isic, which is for the "
            "undivided ISIC 2018 training download."
        )
    draw = random.Random(0).random  # the one stream that Python promises never to change
    cases = sorted(sorted(dataset.cases, key=lambda case: case.name), key=lambda _: draw())
    val, test = (round(len(cases) * count / sum(ISIC_SPLIT)) for count in ISIC_SPLIT[1:])
    assigned = [
        replace(case, split="test" if rank < test else "val" if rank < test + val else "train")
        for rank, case in enumerate(cases)
    ]
    return replace(dataset, cases=tuple(sorted(assigned, key=lambda case: case.name)))


def _case_number(case: Case) -> int | None:
    digits = re.search(r"\d+", case.images[0].location.name if case.images else case.name)
    return int(digits[0]) if digits else None


PRESETS = {
    "synapse": Preset(
        synapse, PAPER_ORGANS, "CT", SYNAPSE_WINDOW_HU, validates=False, pretrained="none"
    ),
    "isic": Preset(isic),
}


def preset_of(options: DataOptions) -> Preset | None:
    return PRESETS[options.preset] if options.preset else None
