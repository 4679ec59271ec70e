"""What makes labels suspicious, one small function each. Every stop names its way out."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from lapformer.data.codebook import Codebook
from lapformer.data.duplicates import connect
from lapformer.data.facts import CaseFacts
from lapformer.data.names import is_modality, tokens
from lapformer.data.options import DataOptions
from lapformer.errors import counted, listing
from lapformer.groups import collected
from lapformer.io.coding import Evidence
from lapformer.labels import MAX_CLASSES, is_placeholder

_VOID = 255
_SMALL_IDS_BELOW = 100
_THUMBNAIL = 16
_ODD_SPACING = 20  # times the usual; scanners differ by less, and metres from millimetres by more


@dataclass(frozen=True, eq=False)
class MaskFacts:
    """What the checks need to know of one mask.

    Attributes:
        form: Its format, and whether it holds colours.
        voxels: For each id that occurs, 0 included and the ignore label not.
        surrounding: The id that fills most of the mask and of its border, if that is not 0.
        has_void_outline: 255 runs as a thin line around the other classes.
        is_sparse: Its labelled slices stand alone.
        thumbnail: Of a picture that is half foreground or more.
    """

    file: str
    form: tuple[str, bool]
    voxels: dict[int, int]
    surrounding: int | None
    has_void_outline: bool
    is_sparse: bool
    thumbnail: np.ndarray | None


def mask_facts(
    ids: np.ndarray, counts: dict[int, int], ignore: int | None, evidence: Evidence
) -> MaskFacts:
    voxels = {i: count for i, count in counts.items() if i != ignore} or {0: 0}
    commonest = max(voxels, key=voxels.__getitem__)
    is_around = commonest != 0 and len(voxels) > 1 and np.mean(_border(ids) == commonest) >= 0.6
    may_be_void = _VOID in voxels and any(0 < i < _SMALL_IDS_BELOW for i in voxels)
    thumbnail = None
    if ids.ndim == 2 and len(voxels) == 2 and commonest != 0:
        rows, columns = (np.linspace(0, side - 1, _THUMBNAIL).astype(int) for side in ids.shape)
        thumbnail = ids[np.ix_(rows, columns)] != 0
    return MaskFacts(
        evidence.file,
        (Path(evidence.file).suffix.lower(), evidence.by_colour),
        voxels,
        commonest if is_around else None,
        may_be_void and _is_outline(ids),
        ids.ndim == 3 and len(voxels) > 1 and sparse_axis(ids) is not None,
        thumbnail,
    )


def sparse_axis(ids: np.ndarray) -> int | None:
    """The axis along which the labelled slices have no labelled neighbours, if there is one."""
    across_last = ids.max(axis=2)
    profiles = across_last.max(axis=1) > 0, across_last.max(axis=0) > 0, ids.max(axis=(0, 1)) > 0
    for axis, labelled in enumerate(profiles):
        padded = np.pad(labelled, 1)
        alone = np.count_nonzero(labelled & ~padded[:-2] & ~padded[2:])
        if len(labelled) >= 8 and alone and alone >= 0.8 * np.count_nonzero(labelled):
            # A small lesion may really lie in one slice.
            least_area = 20 if alone >= 3 else 200
            if np.count_nonzero(ids) / alone >= least_area:
                return axis
    return None


def label_stops(masks: Sequence[MaskFacts], codebook: Codebook, options: DataOptions) -> list[str]:
    """A message for each suspicion that no option has settled."""
    filled = [mask for mask in masks if set(mask.voxels) != {0}]
    checks: list[Callable[[Sequence[MaskFacts]], str | None]] = []
    if options.background is None and not codebook.is_named:
        checks.append(_other_background)
    if not options.classes and not _names_void(codebook):
        checks.append(_void_outline)
    if not options.classes and not codebook.is_named:
        checks.append(_instances)
    if not options.classes:
        checks.append(partial(_two_numberings, codebook=codebook))
    if options.unlabelled_slices is None:
        checks.append(_sparse_slices)
    return [message for check in checks if filled and (message := check(filled))]


def _other_background(masks: Sequence[MaskFacts]) -> str | None:
    surrounding = Counter(mask.surrounding for mask in masks if mask.surrounding)
    for class_id, count in surrounding.most_common(1):
        blank = sum(set(mask.voxels) == {class_id} for mask in masks)
        if 2 * (count + blank) > len(masks):
            example = next(mask.file for mask in masks if mask.surrounding == class_id)
            return (
                f"In {count} of {len(masks)} masks, such as {example}, {class_id} fills the border "
                f"and most of the picture. If it is the background, pass --background {class_id}. "
                "If it is a class, pass --background 0."
            )
    return None


def _void_outline(masks: Sequence[MaskFacts]) -> str | None:
    outlined = [mask.file for mask in masks if mask.has_void_outline]
    if 2 * len(outlined) <= sum(_VOID in mask.voxels for mask in masks):
        return None
    return (
        f"In {len(outlined)} masks, such as {outlined[0]}, 255 is a thin outline around the other "
        "classes. If it marks pixels that were not labelled, pass --ignore-label 255. If it is a "
        "class, pass --classes all."
    )


def _instances(masks: Sequence[MaskFacts]) -> str | None:
    """A class has much the same size in every case. The n-th object has not."""
    counts = [len(mask.voxels.keys() - {0}) for mask in masks]
    sizes = collected((i, np.log(m.voxels[i])) for m in masks for i in m.voxels.keys() - {0})
    are_counted = np.mean([max(m.voxels) == n for m, n in zip(masks, counts, strict=True)]) >= 0.9
    varies = are_counted and max(counts) >= 4 and len(set(counts)) >= 3
    are_objects = (varies or np.median(counts) >= 20) and _share_explained([*sizes.values()]) < 0.3
    if len(sizes) <= MAX_CLASSES and not are_objects:
        return None
    example = masks[int(np.argmax(counts))].file
    return (
        f"The masks seem to give each object an id of its own: {example} has {max(counts)}. To "
        "make them one class, pass --classes all=NAME, with a name of your choice. If they are "
        "classes, pass --classes all."
    )


def _two_numberings(masks: Sequence[MaskFacts], codebook: Codebook) -> str | None:
    """A viewer may number or colour the classes anew when it saves, and drop their names."""
    labels = codebook.found
    forms = Counter(mask.form for mask in masks)
    usual_form = max(forms, key=forms.__getitem__)
    usual = {i for mask in masks if mask.form == usual_form for i in mask.voxels} - {0}
    odd = {i for mask in masks for i in mask.voxels} - usual - {0}
    groups = connect(sorted(mask.voxels.keys() - {0}) for mask in masks)
    if not odd and len(groups) > 1 and min(map(len, groups)) > 1:  # no mask joins two sets of ids
        odd = set(min(groups, key=lambda ids: sum(ids[0] in mask.voxels for mask in masks)))
        usual -= odd
    are_named = codebook.is_named and not all(is_placeholder(labels.names[i]) for i in odd)
    if not odd or are_named:
        return None
    example = next(mask.file for mask in masks if odd & mask.voxels.keys())
    ours, theirs = (sorted(map(labels.stored_id, ids)) for ids in (odd, usual))
    return (
        f"{example} has the ids {listing(ours)}, and other masks have {listing(theirs)}. If a "
        "viewer numbered the classes anew, join each pair, as in "
        f"--classes {ours[0]}+{theirs[0]}=NAME. If they are other classes, pass --classes all."
    )


def _sparse_slices(masks: Sequence[MaskFacts]) -> str | None:
    sparse = [mask.file for mask in masks if mask.is_sparse]
    if 2 * len(sparse) < len(masks):
        return None
    return (
        f"In {len(sparse)} of {len(masks)} masks, such as {sparse[0]}, the labelled slices have "
        "empty ones on both sides. If those were not labelled, pass --unlabelled-slices ignore. "
        "If they hold nothing, pass --unlabelled-slices background."
    )


def field_of_view(masks: Sequence[MaskFacts], options: DataOptions) -> Iterator[str]:
    """One large shape, the same in every picture, is the camera's and not the patient's."""
    thumbnails = [mask.thumbnail for mask in masks if mask.thumbnail is not None]
    if options.classes or len(thumbnails) < max(3, 0.9 * len(masks)):
        return
    usual = np.mean(thumbnails, axis=0) > 0.5
    if np.mean(np.equal(thumbnails, usual)) >= 0.98 and not any(m.surrounding for m in masks):
        yield (
            f"All masks, such as {masks[0].file}, show the same large shape, as the mask of a "
            "field of view does. Name the labels with --masks. If these are they, pass "
            "--classes all."
        )


def mixed_inputs(facts: Mapping[str, CaseFacts], tested: set[str]) -> Iterator[str]:
    kinds = defaultdict(list)
    for name, each in facts.items():
        if each.geometry.is_volume:
            kinds[f"volumes of {counted(each.channels, 'channel')}"].append(name)
        else:  # grey and colour convert into each other
            suits_all = each.channels in (1, 3)
            kinds["pictures" if suits_all else f"pictures of {each.channels} channels"].append(name)
    # A model trained on slices also takes the bare volumes that they were cut from.
    stacks = kinds.get("volumes of 1 channel", [])
    if "pictures" in kinds and all(
        n in tested and facts[n].geometry.affine is None for n in stacks
    ):
        kinds.pop("volumes of 1 channel", None)
    if len(kinds) > 1:
        yield f"The cases mix {_mixture(kinds)}. One model needs one kind of input."


def odd_spacings(facts: Mapping[str, CaseFacts]) -> Iterator[str]:
    pixel_mm = {n: min(s) for n, each in facts.items() if (s := each.geometry.spacing_mm)}
    usual = float(np.median(list(pixel_mm.values()))) if pixel_mm else 1.0
    odd = {n: mm for n, mm in pixel_mm.items() if max(mm / usual, usual / mm) >= _ODD_SPACING}
    if odd:
        yield (
            f"Most scans have a spacing of about {usual:.3g} mm, but not "
            f"{listing(f'{name} ({mm:.3g} mm)' for name, mm in odd.items())}. Repair the units in "
            "the header, or take the scan out."
        )


def mixed_modalities(facts: Mapping[str, CaseFacts], trust_names: bool) -> Iterator[str]:
    kinds: dict[str, list[str]] = defaultdict(list)
    for name, each in facts.items():
        said = " ".join(filter(is_modality, tokens(name))) if trust_names else ""
        is_telling = each.geometry.is_volume or each.modality or said
        if is_telling and (modality := each.modality_in(0, "" if each.modality else said)):
            kinds[modality].append(name)
    if len(kinds) > 1:
        yield f"The cases mix modalities: {_mixture(kinds)}. Choose with --images."


def solid_void(
    masks: Sequence[MaskFacts], codebook: Codebook, options: DataOptions
) -> Iterator[str]:
    ids = {i for mask in masks for i in mask.voxels} - {0}
    if options.classes or _VOID not in ids or _names_void(codebook) or codebook.labels.background:
        return
    if len(ids) > 1 and max(ids - {_VOID}) < _SMALL_IDS_BELOW:
        yield (
            f"255 is taken for a class, beside {listing(sorted(ids - {_VOID}))}. If it marks what "
            "was not labelled, pass --ignore-label 255."
        )


def _mixture(kinds: Mapping[str, Sequence[str]]) -> str:
    return " and ".join(f"{kind} ({listing(names, 3)})" for kind, names in kinds.items())


def _names_void(codebook: Codebook) -> bool:
    return codebook.labels.names.get(_VOID, f"class {_VOID}") != f"class {_VOID}"


def _border(ids: np.ndarray) -> np.ndarray:
    """The outermost voxels: a picture's four sides, or a sample of a volume's six faces."""
    view = ids[::4, ::4, ::4] if ids.ndim == 3 and min(ids.shape) > 64 else ids.squeeze()
    faces = [view.take([0, -1], axis).ravel() for axis in range(view.ndim)]
    return np.concatenate(faces)


def _is_outline(ids: np.ndarray) -> bool:
    """Whether 255 is thin, and parts the other classes from the background."""
    from scipy import ndimage

    if ids.ndim == 3:
        ids = ids[..., np.argmax(np.count_nonzero(ids == _VOID, axis=(0, 1)))]
    void, inside = ids == _VOID, (ids != _VOID) & (ids != 0)
    width = max(7, max(ids.shape) // 50)
    if np.count_nonzero(ndimage.minimum_filter(void, width)) > 0.3 * np.count_nonzero(void):
        return False
    around = ndimage.binary_dilation(inside) & ~inside
    return bool(around.any() and void[around].mean() > 0.5)


def _share_explained(groups: Sequence[Sequence[float]]) -> float:
    """The share of the values' variance that lies between the groups, beyond chance."""
    values = np.concatenate(groups)
    if len(values) == len(groups) or np.var(values) < 1e-9:
        return 0.0 if len({len(group) for group in groups}) > 1 else 1.0
    within = sum(np.var(group) * len(group) for group in groups) / (len(values) - len(groups))
    return float(1 - within / np.var(values, ddof=1))
