"""What names say: which files belong together, which is the mask, and whose scan it is."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from lapformer.data.dataset import SplitName
from lapformer.io import Source

MASK_WORDS = frozenset(
    {"mask", "masks", "label", "labels", "lbl", "seg", "segs", "segmentation", "segmentations"}
    | {"gt", "groundtruth", "truth", "annotation", "annotations", "ann", "anno", "manual"}
)
IMAGE_WORDS = frozenset(
    {"image", "images", "img", "imgs", "imaging", "input", "inputs", "scan", "scans"}
    | {"volume", "volumes", "vol", "photo", "photos"}
)
_FILLER_WORDS = (
    MASK_WORDS | IMAGE_WORDS | {"ground", "pred", "prediction", "case", "ct", "mr", "mri"}
)
_SPLIT_OF_WORD: dict[str, SplitName] = {
    **dict.fromkeys(("train", "training", "tr"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "ts"), "test"),
}
_CHANNEL = re.compile(r"(.+)_(00\d\d)")
_PATIENT = re.compile(
    r"(.*?(?:patient|subject|sub)[-_ ]?\d+)|(.+?)[-_ .]?(?:slice|frame|[-_]z)[-_ ]?\d+",
    re.IGNORECASE,
)

Pair = tuple[Source, Source]


def pair(
    left: Sequence[Source], right: Sequence[Source]
) -> tuple[list[Pair], list[Source], list[Source]]:
    """Match by name: (pairs, only left, only right).

    A DICOM SEG goes with the series it refers to. Then come equal names, and names that are equal
    without words such as `img` and `mask`, without leading zeros, and without nnU-Net's `_0000`.
    A name that fits several is never guessed.
    """
    keys: list[Callable[[Source], Hashable]] = [
        lambda source: source.series_uid or id(source),
        lambda source: source.name,
        lambda source: source.name.casefold(),
        lambda source: _identity(source.name),
        lambda source: _unpadded_identity(source.name),
        lambda source: _unpadded_identity(source.name.removesuffix("_0000")),
    ]
    pairs: list[Pair] = []
    only_left, only_right = list(left), list(right)
    for key in keys:
        sides: dict[Hashable, tuple[list[Source], list[Source]]] = defaultdict(lambda: ([], []))
        for side, sources in enumerate((only_left, only_right)):
            for source in sources:
                sides[key(source)][side].append(source)
        only_left, only_right = [], []
        for lefts, rights in sides.values():
            if len(lefts) == len(rights) == 1:
                pairs.append((lefts[0], rights[0]))
            else:
                only_left += lefts
                only_right += rights
    return sorted(pairs, key=lambda both: both[0].name), only_left, only_right


def group_channels(
    sources: Sequence[Source], channels: int
) -> list[tuple[str, tuple[Source, ...]]]:
    """Gather `case_0000`, `case_0001`… under `case`. Any other file is a case of its own.

    A case that lacks a channel is returned short, for the caller to report.
    """
    stems = defaultdict(list)
    for source in sorted(sources, key=lambda source: source.name):
        if match := _CHANNEL.fullmatch(source.name):
            stems[match[1]].append(source)
    # Numbers that run past the channels count frames or cases.
    groups = {stem: group for stem, group in stems.items() if int(group[-1].name[-4:]) < channels}
    if channels == 1 or all(len(group) < channels for group in groups.values()):
        groups = {}
    grouped = {source for group in groups.values() for source in group}
    cases = [(stem, tuple(group)) for stem, group in groups.items()]
    cases += [(source.name, (source,)) for source in sources if source not in grouped]
    return sorted(cases, key=lambda case: case[0])


def numbered_channels(sources: Sequence[Source]) -> int:
    """How many channels the names would stand for, if all end like `_0000`."""
    matches = [_CHANNEL.fullmatch(source.name) for source in sources]
    return 1 + max(int(m[2]) for m in matches if m) if matches and all(matches) else 1


def words(name: str) -> list[str]:
    """Runs of letters or digits in lower case; `imagesTr` is two."""
    spaced = re.sub(
        r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", unicodedata.normalize("NFKC", name)
    )
    return re.findall(r"\d+|[^\W\d_]+", spaced.casefold())


def split_named(name: str) -> SplitName | None:
    """The split that a folder's name or a table's cell stands for."""
    splits = {_SPLIT_OF_WORD[word] for word in words(name) if word in _SPLIT_OF_WORD}
    return splits.pop() if len(splits) == 1 else None


def patient_of(name: str) -> str:
    """`case0005_slice012` and `patient007_frame01` are parts of `case0005` and `patient007`."""
    match = _PATIENT.match(name)
    return (match[1] or match[2]) if match else name


def _identity(name: str) -> tuple[str, ...]:
    return tuple(word for word in words(name) if word not in _FILLER_WORDS)


def _unpadded_identity(name: str) -> tuple[str, ...]:
    return tuple(word.lstrip("0") if word.isdigit() else word for word in _identity(name))
