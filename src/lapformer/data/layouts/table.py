"""From matched images and masks to the table of cases, with their names and splits."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from lapformer.data.dataset import Case, Dataset
from lapformer.data.layouts.contents import Listing
from lapformer.data.layouts.entries import Entry, Match
from lapformer.data.layouts.readings import Remarks
from lapformer.data.names import is_generic, shared_name, split_named
from lapformer.errors import listing


def table_of(
    files: Listing,
    layout: str,
    matches: Sequence[Match],
    lone_masks: Sequence[Entry],
    images: Sequence[Entry],
    remarks: Remarks,
    patterns: Callable[[], str] = str,
) -> Dataset:
    """The matches as cases. Those of `images` that are in none are unlabelled."""
    matched = {image.source for match in matches for image in match.images}
    matches = [*matches, *(Match([image]) for image in images if image.source not in matched)]
    cases = _with_splits_in_names(_cases(matches), remarks)
    kinds = Counter(file.suffix.lower() or "no suffix" for file in files.found.other_files)
    lone = [replace(m.source, name=m.wanted) if m.wanted else m.source for m in lone_masks]
    return Dataset(
        files.root,
        layout,
        patterns=patterns,
        unpaired=tuple(lone),
        passed_over=dict(kinds.most_common()),
        notes=(*files.found.skipped, *remarks.notes),
        doubts=tuple(remarks.doubts),
        ambiguities=tuple(remarks.ambiguities),
        broken=files.found.errors,
    ).holding(cases)


def _cases(matches: Sequence[Match]) -> list[Case]:
    cases = []
    for match, (name, context) in zip(matches, _names(matches), strict=True):
        first, images = match.first, sorted(match.images, key=lambda image: image.tag)
        said_by_mask = next((mask.split for mask in match.masks if mask.split), None)
        cases.append(
            Case(
                name.strip(),
                tuple(replace(image.source, name=image.name(context)) for image in images),
                tuple(mask.as_mask() for mask in sorted(match.masks, key=lambda m: m.path)),
                first.split or said_by_mask,
                first.fields.get("patient", ""),
                tuple(image.tag for image in images if image.tag),
            )
        )
    return cases


def _names(matches: Sequence[Match]) -> list[tuple[str, list[str]]]:
    """Each case's name, and the folders that went into it: as few as tell all cases apart."""
    firsts = [match.first for match in matches]
    contexts = {first.place.context for first in firsts}
    everywhere = set.intersection(*map(set, contexts)) if len(matches) > 1 else set()
    sharing = Counter((first.split, first.place.context) for first in firsts)
    fielded = Counter((first.split, _field_name(first)) for first in firsts)

    def named(match: Match, depth: int) -> tuple[str, list[str]]:
        first = match.first
        folders = [f for f in first.place.context if f not in everywhere and f != first.tag]
        context = folders[-depth:] if depth else []
        if (name := _field_name(first)) and fielded[first.split, name] == 1:
            return name, folders
        if folders and not context and is_generic(first.stem):
            context = folders[-1:]
        return _name(match, context, sharing[first.split, first.place.context] == 1), context

    for depth in range(max(map(len, contexts), default=0) + 1):
        names = [named(match, depth) for match in matches]
        distinct = {(first.split, name) for first, (name, _) in zip(firsts, names, strict=True)}
        if len(distinct) == len(names):
            break
    return names


def _field_name(entry: Entry) -> str:
    patient, case = entry.fields.get("patient", ""), entry.fields.get("case", "")
    return case if patient in case else "_".join(filter(None, (patient, case)))


def _name(match: Match, context: Sequence[str], is_alone: bool) -> str:
    """`s0001/ct.nii.gz` is case `s0001`, and `a_t1` with `a_t2` is case `a`."""
    first = match.first
    name = first.name(context)
    if is_alone and (is_generic(first.stem) or first.stem == first.tag):
        if context:
            return replace(first, stem=context[-1]).name(context[:-1])
        if match.masks and (match.images or first.tag):  # the one case of a patient's folder
            above = reversed(first.source.location.absolute().parent.parts)
            return next((folder for folder in above if not is_generic(folder)), name)
    if first.tag and first.tag in name:
        head, _, tail = name.rpartition(first.tag)
        return "_".join(filter(None, (head.rstrip("-_ ."), tail.lstrip("-_ .")))) or name
    if match.masks and name == f"{match.masks[0].name(context)}_0000":
        return name.removesuffix("_0000")
    if len(match.images) > 1:
        return shared_name(image.name(context) for image in match.images) or name
    return name


def _with_splits_in_names(cases: list[Case], remarks: Remarks) -> list[Case]:
    """`train_1.bmp` beside `testA_1.bmp`, in one folder."""
    if any(case.split for case in cases):
        return cases
    splits = {case.name: split_named(case.name) for case in cases}
    of_labelled = {splits[case.name] for case in cases if case.masks}
    if len(set(splits.values()) - {None}) > 1 and None not in of_labelled:
        return [replace(case, split=splits[case.name]) for case in cases]
    if {None, "test"} <= of_labelled:
        tests = listing(case.name for case in cases if splits[case.name] == "test")
        remarks.doubts.append(
            f"Some cases are called like test cases, and have no split: {tests}. To keep them out "
            "of training, move them into a folder test, or list the split in a manifest."
        )
    return cases
