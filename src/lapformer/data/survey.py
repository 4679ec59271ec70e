"""Reading every case once, to learn what a data set holds and what is wrong with it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from lapformer.data.dataset import Case, Dataset
from lapformer.data.duplicates import Fingerprint, find_duplicates, fingerprint
from lapformer.data.facts import CaseFacts
from lapformer.data.facts import measure as gather_facts
from lapformer.errors import LapformerError, listing
from lapformer.io import MaskCoding, ReadOptions, Source, align, read_channels
from lapformer.io.coding import Evidence, decide_coding, examine
from lapformer.io.image import Image, Mask
from lapformer.io.reading import read_stored_mask
from lapformer.io.source import DEFAULTS
from lapformer.parallel import cores

_MAX_THREADS = 4  # each holds one case in memory
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


@dataclass(frozen=True, eq=False)
class Survey:
    """What reading a data set showed.

    Attributes:
        facts: By case name, for the cases that could be read.
        coding: How its masks decode.
        class_ids: The foreground ids that occur, ascending, without the ignore label.
        class_names: Those declared, or else those that the masks carry.
        errors: What would make the labels wrong.
        warnings: What is worth a look.
        duplicates: Groups of cases that show the same image.
    """

    facts: dict[str, CaseFacts]
    coding: MaskCoding
    class_ids: tuple[int, ...]
    class_names: dict[int, str]
    errors: tuple[str, ...]
    warnings: tuple[str, ...]
    duplicates: tuple[tuple[str, ...], ...]
    measured: dict[str, Any]


@dataclass(frozen=True, eq=False)
class _Reading:
    case: Case
    facts: CaseFacts
    evidence: Evidence
    coding: MaskCoding
    names: dict[int, str]
    notes: tuple[str, ...]
    fingerprint: Fingerprint
    measured: Any


def survey(
    dataset: Dataset,
    options: ReadOptions = DEFAULTS,
    measure: Callable[[Image, Mask], Any] | None = None,
) -> Survey:
    """Read all cases. No fault stops the reading, so that all are reported at once."""
    errors = list(dataset.errors)

    def read(case: Case, coding: MaskCoding | None = None) -> _Reading:
        image = read_channels(case.images, options)
        stored = read_stored_mask(case.mask, options)
        evidence = examine(stored, case.mask)
        coding = coding or decide_coding([evidence])
        mask = coding.decode(stored, case.mask)
        mask = align(mask, image.geometry, (case.mask, case.images[0]), options)
        facts = gather_facts(image, mask, dataset.ignore_label)
        measured = measure(image, mask) if measure and case.split != "test" else None
        return _Reading(
            case, facts, evidence, coding, mask.names, image.notes, fingerprint(image), measured
        )

    readings = _in_threads(read, dataset.cases, errors)
    try:
        coding = _settle([each.evidence for each in readings], dataset)
    except LapformerError as error:
        errors.append(str(error))
        coding = MaskCoding()
    else:
        # Each mask was decoded on its own evidence; the few that the rest overrule are read again.
        overruled = [each.case for each in readings if _is_overruled(each, coding)]
        again = {r.case.name: r for r in _in_threads(lambda c: read(c, coding), overruled, errors)}
        readings = [again.get(each.case.name, each) for each in readings]

    facts = {each.case.name: each.facts for each in readings}
    present = {i for each in facts.values() for i in each.class_voxels}
    class_ids = tuple(sorted(present - {0, dataset.ignore_label or 0}))
    names = dataset.class_names or _embedded_names(readings, dataset.ignore_label, errors)
    # A model trained on slices takes bare volumes too, as TransUNet's test cases are.
    stacked = {
        case.name
        for case in dataset.cases
        if case.split == "test" and dataset.layout == "TransUNet"
    }
    errors += _inconsistencies({name: each for name, each in facts.items() if name not in stacked})
    if facts and not class_ids:
        errors.append(f"Every mask in {dataset.root} is empty, so there is nothing to learn.")
    warnings = (
        *_file_warnings(dataset, readings),
        *_class_warnings(class_ids, names),
    )
    duplicates = find_duplicates({each.case.name: each.fingerprint for each in readings})
    measured = {each.case.name: each.measured for each in readings if each.case.split != "test"}
    return Survey(
        facts, coding, class_ids, names, tuple(errors), warnings, tuple(duplicates), measured
    )


def mask_coding(masks: Sequence[Source], options: ReadOptions = DEFAULTS) -> MaskCoding:
    """The coding of these masks alone. One that cannot be read has no say, and fails when used."""
    return decide_coding(
        _in_threads(lambda mask: examine(read_stored_mask(mask, options), mask), masks, [])
    )


def _in_threads(
    function: Callable[[_Item], _Result], items: Sequence[_Item], errors: list[str]
) -> list[_Result]:
    """The results in order; the message of each item that fails goes to `errors`."""

    def attempt(item: _Item) -> _Result | LapformerError:
        try:
            return function(item)
        except LapformerError as error:
            return LapformerError(str(error))  # without the traceback, which holds the voxels

    with ThreadPoolExecutor(min(_MAX_THREADS, cores())) as pool:
        outcomes = list(pool.map(attempt, items))
    errors += [str(each) for each in outcomes if isinstance(each, LapformerError)]
    return [each for each in outcomes if not isinstance(each, LapformerError)]


def _settle(evidence: Sequence[Evidence], dataset: Dataset) -> MaskCoding:
    """Binary masks drawn as 0/255 take the id of the one declared class, where there is one."""
    coding = decide_coding(evidence, dataset.ignore_label)
    if len(dataset.class_names) != 1 or dataset.ignore_label == 255:
        return coding
    (declared,) = dataset.class_names
    values = set().union(*(each.values or () for each in evidence))
    if coding.binary_id or (values == {255} and declared != 255):
        return replace(coding, binary_id=declared)
    return coding


def _is_overruled(reading: _Reading, coding: MaskCoding) -> bool:
    unchanged = reading.evidence.values in (frozenset(), {coding.binary_id})
    return reading.coding != coding and not unchanged


def _embedded_names(
    readings: Sequence[_Reading], ignore_label: int | None, errors: list[str]
) -> dict[int, str]:
    """Segments are numbered in the order they were drawn, so files can disagree."""
    first: dict[int | str, tuple[int, str, Source]] = {}
    for reading in readings:
        mask = reading.case.mask
        for class_id, name in reading.names.items():
            for key in (class_id, name.casefold()):
                other_id, other_name, other = first.setdefault(key, (class_id, name, mask))
                if other != mask and (other_id, other_name.casefold()) != (
                    class_id,
                    name.casefold(),
                ):
                    errors.append(
                        f"{mask} has '{name}' as id {class_id}, and {other} has '{other_name}' as "
                        f"id {other_id}. Number and name the segments alike in all masks."
                    )
                    return {}
    ids = sorted(key for key in first if isinstance(key, int) and key not in (0, ignore_label))
    return {class_id: first[class_id][1] for class_id in ids}


def _inconsistencies(facts: dict[str, CaseFacts]) -> Iterator[str]:
    kinds = defaultdict(list)
    for name, each in facts.items():
        if each.geometry.is_volume:
            kinds[f"volumes of {each.channels} channel(s)"].append(name)
        else:  # grey and colour convert into each other
            suits_all = each.channels in (1, 3)
            kinds["pictures" if suits_all else f"pictures of {each.channels} channels"].append(name)
    if len(kinds) > 1:
        mixture = " and ".join(f"{kind} ({listing(names, 3)})" for kind, names in kinds.items())
        yield f"The cases mix {mixture}. One model needs one kind of input."


def _file_warnings(dataset: Dataset, readings: Sequence[_Reading]) -> Iterator[str]:
    def cases(test: Callable[[CaseFacts], object]) -> list[str]:
        return [each.case.name for each in readings if test(each.facts)]

    unlabelled = {0, dataset.ignore_label}
    findings: dict[str, Sequence[object]] = {
        "Left out for want of an image or mask to match": dataset.unpaired,
        "Empty masks": cases(lambda facts: set(facts.class_voxels) <= unlabelled),
        "Constant images": cases(lambda facts: (facts.minimum == facts.maximum).all()),
        "Images with NaN or infinite values": cases(lambda facts: not facts.finite),
    }
    yield from (
        f"{what} ({len(items)}): {listing(items)}." for what, items in findings.items() if items
    )
    modalities = Counter(each.facts.modality for each in readings if each.facts.modality)
    if len(modalities) > 1:
        yield f"The cases mix modalities: {listing(f'{n} {m}' for m, n in modalities.items())}."
    for messages in (dataset.skipped, [note for each in readings for note in each.notes]):
        yield from messages[:5]
        if messages[5:]:
            yield f"… and {len(messages) - 5} more such notes."


def _class_warnings(class_ids: Sequence[int], names: dict[int, str]) -> Iterator[str]:
    if missing := [f"{name} ({i})" for i, name in names.items() if i not in class_ids]:
        yield f"Declared classes that no mask has: {listing(missing, 20)}."
    if names and (extra := [i for i in class_ids if i not in names]):
        yield f"Ids in the masks that are not declared: {listing(extra, 20)}."
