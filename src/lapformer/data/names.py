"""What the names of files, folders and columns say. Patterns and manifests overrule all of it."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Literal

SplitName = Literal["train", "val", "test"]

MASK_WORDS = frozenset(
    {"mask", "masks", "label", "labels", "labelmap", "labelcol", "lbl", "seg", "segs", "gt", "gts"}
    | {"msk", "segmentation", "segmentations", "groundtruth", "truth", "truths", "manual"}
    | {"annotation", "annotations", "ann", "anno"}
)
IMAGE_WORDS = frozenset(
    {"image", "images", "img", "imgs", "imaging", "input", "inputs", "scan", "scans"}
    | {"volume", "volumes", "vol", "photo", "photos"}
)
# These say what a file is, and not whose. Slicer keeps the scan's suffix inside a mask's name.
FILLER_WORDS = MASK_WORDS | IMAGE_WORDS | {"ground", "pred", "prediction", "case", "nii", "gz"}

_SPLIT_OF_WORD: dict[str, SplitName] = {
    **dict.fromkeys(("train", "training", "trainset", "traindata", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "valset", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "testset", "testdata"), "test"),
}
# As in `imagesTs`. They count only there, since `BraTS` and `KiTS` end alike.
_SPLIT_OF_ENDING: dict[str, SplitName] = {"tr": "train", "va": "val", "ts": "test"}
_MODALITY = re.compile(
    r"t[12](?:w|c|n|f|ce|gd|star|flair|pre|post)?|flair|adc|dwi|hbv|swi|pd|dce|mri?"
    r"|ct|cta|ctres|cbct|pet|pt|suv|spect|ch(?:annel)?\d+|red|green|blue|dapi",
    re.IGNORECASE,
)
NUMBERED_CHANNEL = re.compile(r"(.+)_(00\d\d)")  # as nnU-Net names them
_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_WORD = re.compile(r"\d+|[^\W\d_]+")
_TOKEN = re.compile(r"[^\W_]+")


def words(name: str) -> list[str]:
    """Runs of letters or of digits, in lower case; `imagesTr` is two."""
    return _WORD.findall(_CAMEL_CASE.sub(" ", unicodedata.normalize("NFKC", name)).casefold())


def tokens(name: str) -> list[str]:
    """What lies between the separators, as written; `t1ce` is one."""
    return _TOKEN.findall(unicodedata.normalize("NFC", name))


def folded(name: str) -> str:
    """Without the differences that file systems make: letter case, and how accents are stored."""
    return unicodedata.normalize("NFC", name).casefold()


def identity(name: str) -> tuple[str, ...]:
    """The words that say whose file it is: equal for `img0001` and `label0001`."""
    return tuple(word for word in words(name) if word not in FILLER_WORDS)


def unpadded_identity(name: str) -> tuple[str, ...]:
    return tuple(word.lstrip("0") or "0" if word.isdigit() else word for word in identity(name))


def says_mask(name: str) -> bool:
    return not MASK_WORDS.isdisjoint(words(name))


def says_image(name: str) -> bool:
    return not IMAGE_WORDS.isdisjoint(words(name))


def is_modality(token: str) -> bool:
    return bool(_MODALITY.fullmatch(token))


def split_named(name: str) -> SplitName | None:
    """The split that a folder's name or a table's cell stands for."""
    terms = identity(name)
    splits = {_SPLIT_OF_WORD[word] for word in terms if word in _SPLIT_OF_WORD}
    return splits.pop() if len(splits) == 1 else _SPLIT_OF_ENDING.get(" ".join(terms))


def as_whole(text: str) -> re.Pattern[str]:
    """Finds the text, but not as a part of a longer number or word."""
    before, after = (r"\d" if end.isdigit() else r"[^\W\d_]" for end in (text[0], text[-1]))
    return re.compile(f"(?<!{before}){re.escape(text)}(?!{after})")


def occurs_in(text: str, name: str) -> bool:
    """`p1` occurs in `p1_ct`, but not in `p12`."""
    return text in name and (text == name or bool(as_whole(text).search(name)))


def skeleton(name: str) -> str:
    """Equal for names that differ only in their numbers."""
    return re.sub(r"\d+", "#", name)


def common_start(rows: Iterable[Sequence[str]]) -> list[str]:
    """The pieces that all rows begin with."""
    start = []
    for column in zip(*rows, strict=False):
        if len(set(column)) > 1:
            break
        start.append(column[0])
    return start


def shared_name(names: Iterable[str]) -> str:
    """`a_1` for `a_1_t1` and `a_1_t2`."""
    return "".join(common_start(re.split(r"([-_ .])", name) for name in names)).rstrip("-_ .")


def is_generic(name: str) -> bool:
    """Such a name, as `image` or `ct`, says nothing of whose file it is."""
    return not any(identity(token) and not is_modality(token) for token in tokens(name))
