"""Whose scan each case is. In doubt, cases are joined: that costs little, and a leak costs much."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from lapformer.data.dataset import Case
from lapformer.data.duplicates import connect
from lapformer.data.names import is_modality, tokens, words
from lapformer.data.places import context_folders, subfolders

_SAYS_PATIENT = re.compile(
    r"TCGA[-_][^\W_]{2}[-_][^\W_]{4}|BraTS1\d_[^\W_]+_[^\W_]+"  # a site, and then a patient
    r"|(?<![a-z])sub-[^\W_]+|(?:patient|subject|sub)[-_ ]?\d+",
    re.IGNORECASE,
)
_PART_OF_SCAN = re.compile(r"(.+?)[-_ .]?(?:slice|frame|[-_]z)[-_ ]?\d+", re.IGNORECASE)
_OCCASION = re.compile(
    r"(?<![^\W_])(?:(?:slice|frame|visit|week|session|ses|timepoint|tp)[-_ ]?\d+"
    r"|baseline|follow-?up|pre|post|before|after|ED|ES|left|right)(?![^\W_])",
    re.IGNORECASE,
)
_EYE = re.compile(r"(?<=\d)[LR]$")
_YEAR = re.compile(r"(19|20)\d\d")
# A group of many patients, and one of the several occasions of each.
_GROUP_WORDS = frozenset(
    {"site", "centre", "center", "hospital", "vendor", "scanner", "cohort", "batch", "part", "fold"}
    | {"set", "dataset", "task", "class", "grade", "benign", "malignant", "normal", "hgg", "lgg"}
)
_OCCASION_WORDS = frozenset({"visit", "week", "session", "ses", "timepoint", "tp"})
_MANY = 6  # fewer groups than this may well be sites or diagnoses


def with_patients(cases: Sequence[Case], given_from: str) -> tuple[list[Case], str]:
    """Fill in the patients that are not given, and say what they were taken from.

    Names may still repeat between splits. Where they do, the splits count from 1 again, and equal
    numbers are other people. A patient known from DICOM is called after its first case, so that
    its id is never stored.
    """
    unknown = [case for case in cases if not case.patient]
    folders = _patient_folders(unknown)
    labels = _without_parts([f or case.name for case, f in zip(unknown, folders, strict=True)])
    dicom_ids = [case.images[0].patient_id if case.images else "" for case in unknown]
    if all(dicom_ids) and len(set(labels)) < _MANY:  # so few folders may be sites
        labels = [case.name for case in unknown]
    if len({(case.name, case.split) for case in unknown}) > len({case.name for case in unknown}):
        labels = [f"{c.split or 'other'}_{label}" for c, label in zip(unknown, labels, strict=True)]

    links = defaultdict(list)
    for case, label, folder, dicom_id in zip(unknown, labels, folders, dicom_ids, strict=True):
        if dicom_id:
            links["DICOM", dicom_id].append(label)
        if folder and case.images and (said := _SAYS_PATIENT.search(case.images[0].location.name)):
            links["name", said[0]].append(label)
    first_of = {label: group[0] for group in connect(links.values()) for label in group}
    found = iter(first_of.get(label, label) for label in labels)
    filled = [
        case if case.patient else replace(case, patient=next(found).strip()) for case in cases
    ]

    sources = [given_from] if len(unknown) < len(cases) else []
    sources += [
        "DICOM's PatientID" if dicom_id else "the folders" if folder else "the file names"
        for dicom_id, folder in zip(dicom_ids, folders, strict=True)
    ]
    return filled, " and ".join(dict.fromkeys(sources))


def _patient_folders(cases: Sequence[Case]) -> list[str]:
    """For each case, its folders down to the one that is a patient's; "" if none is."""
    places = [case.first_file.location for case in cases]
    contexts = context_folders(places)
    known = set(contexts)
    children = subfolders(known)
    # Every patient's folder has its `0.png`, but only one diagnosis has `benign (1).png`.
    homes = Counter(
        name for name, _ in {(p.name, c) for p, c in zip(places, contexts, strict=True)}
    )
    names_repeat = any(count > 1 for count in homes.values())

    def patient_in(context: tuple[str, ...]) -> str:
        depths = [depth for depth, folder in enumerate(context) if _SAYS_PATIENT.search(folder)]
        for depth, folder in enumerate(context):
            is_one_of_many = len(children[context[:depth]]) >= _MANY - 1
            if not _is_no_patient(folder) and (
                names_repeat or is_one_of_many or _has_digit(folder)
            ):
                depths.append(depth)
        return "_".join(context[: depths[0] + 1]) if depths else ""

    patients = {context: patient_in(context) for context in known}
    return [patients[context] for context in contexts]


def _without_parts(names: Sequence[str]) -> list[str]:
    """Cut each name after the number that counts patients, as in `BraTS-GLI-00008-001`."""
    cut = {name: _said_patient(name) for name in set(names)}
    labels = {name: text for name, (text, _) in cut.items()}
    open_names = {name: _tokens(text) for name, (text, is_sure) in cut.items() if not is_sure}
    ends = {
        name: [end for end, token in enumerate(parts, 1) if _counts(parts[:end])]
        for name, parts in open_names.items()
    }
    words_first = {name: open_names[name][: own[0] - 1] for name, own in ends.items() if own}
    if _are_people([tuple(parts) for parts in words_first.values()]):
        labels |= {name: "_".join(parts) for name, parts in words_first.items()}
        return [labels[name] for name in names]
    for rank in range(max(map(len, ends.values()), default=0)):
        halves = {
            name: (tuple(parts[: ends[name][rank]]), tuple(parts[ends[name][rank] :]))
            for name, parts in open_names.items()
            if rank < len(ends[name])
        }
        if _counts_patients(halves.values()):
            labels |= {name: "_".join(head) for name, (head, _) in halves.items()}
            break
    return [labels[name] for name in names]


def _are_people(heads: Sequence[tuple[str, ...]]) -> bool:
    """Whether the words before the numbers, as in `anna_1`, are too many for sites or diagnoses."""
    return len(set(heads)) >= _MANY and all(head and not _has_digit(head[-1]) for head in heads)


def _counts_patients(halves: Iterable[tuple[tuple[str, ...], tuple[str, ...]]]) -> bool:
    """Whether the first halves of the names are patients, and not a constant, a year or a site."""
    distinct = set(halves)
    heads, tails = {head for head, _ in distinct}, {tail for _, tail in distinct}
    if len(heads) >= _MANY:
        return True
    are_years = all(_YEAR.fullmatch(head[-1]) for head in heads)
    return len(heads) > 1 and len(tails) < len(distinct) and not are_years


def _said_patient(name: str) -> tuple[str, bool]:
    """The name up to `patient7`, or before `slice12`; and whether it was the former."""
    if said := _SAYS_PATIENT.search(name):
        return "_".join(_tokens(name[: said.end()])), True
    part = _PART_OF_SCAN.match(name)
    return part[1] if part else name, False


def _tokens(name: str) -> list[str]:
    """Without what differs between one patient's scans: `t2`, `visit1`, and the `L` of `01L`."""
    kept = [token for token in tokens(_OCCASION.sub("", name)) if not is_modality(token)]
    return [_EYE.sub("", token) for token in kept] or tokens(name)


def _counts(parts: Sequence[str]) -> bool:
    """Whether the last token is a number, and not that of `site2` or `site_2`."""
    if not _has_digit(parts[-1]):
        return False
    word = parts[-2] if parts[-1].isdigit() and len(parts[-1]) < 3 and parts[:-1] else parts[-1]
    return _GROUP_WORDS.isdisjoint(words(word)[:1])


def _is_no_patient(folder: str) -> bool:
    terms = words(folder)
    is_group = len(terms) <= 3 and not (_GROUP_WORDS | _OCCASION_WORDS).isdisjoint(terms[:1])
    has_long_number = re.search(r"\d{3}", folder)
    return (is_group and not has_long_number) or is_modality(folder)


def _has_digit(text: str) -> bool:
    return any(character.isdigit() for character in text)
