"""Which classes are scored, and which ids stand for each of them on either side."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from lapformer.data import presets
from lapformer.errors import LapformerError, listing
from lapformer.labels import Choice, Labels, are_one_class, is_placeholder, name_key
from lapformer.scoring.classes import numbered

log = logging.getLogger(__name__)

Overlap = Counter[tuple[int, int]]  # voxels by (predicted id, true id)


class Match(NamedTuple):
    """One class, and its ids on each side. A side without any has no such class."""

    name: str
    predicted: tuple[int, ...]
    truth: tuple[int, ...]


@dataclass(frozen=True)
class Matching:
    """The classes to score by their numbers, and the names of those that cannot be scored."""

    matches: dict[int, Match]
    unpredictable: tuple[str, ...] = ()
    unlabelled: tuple[str, ...] = ()

    @property
    def classes(self) -> dict[int, str]:
        return {number: match.name for number, match in self.matches.items()}


def match_classes(
    predicted: Labels,
    truth: Labels,
    overlap: Callable[[], Overlap],
    *,
    knows_model: bool,
    protocol: str = "standard",
    wanted: Sequence[Choice] = (),
    learned: Sequence[Choice] = (),
    trust_ids: bool = False,
) -> Matching:
    """Match by name where both sides have names, and by id elsewhere.

    Args:
        overlap: Reads masks, so it is only called where ids are in doubt.
        knows_model: `predicted` lists all that the model can predict, not just what it did.
        wanted, learned: The `--classes` of this call, and of the model's training.
        trust_ids: Match by id, whatever speaks against it.
    """
    organs = presets.PROTOCOLS[protocol].organs
    if organs and not trust_ids:
        predicted, truth = _name_organs(predicted, truth, overlap)
    by_name = predicted.is_named and truth.is_named and not trust_ids
    matches = _by_name(predicted, truth) if by_name else _by_id(predicted, truth, wanted)
    asked_for = {name_key(choice.which) for choice in wanted}
    for choice in () if trust_ids else learned:
        if not wanted or name_key(choice.name) in asked_for:
            matches = _as_learned(matches, choice, predicted, truth)
    if knows_model:
        matches = [
            m if predicted.names.keys() & m.predicted else m._replace(predicted=()) for m in matches
        ]

    unpredictable, unlabelled = [], []
    if wanted:
        matches = _picked(matches, wanted, predicted, truth)
    else:
        if organs:
            matches = _papers_organs(matches, organs)
        unlabelled = [match.name for match in matches if not match.truth]
        unpredictable = [match.name for match in matches if knows_model and not match.predicted]
        matches = [match for match in matches if match.truth and match.name not in unpredictable]
    if not matches or (by_name and not wanted and not any(match.predicted for match in matches)):
        raise LapformerError(
            f"The predictions ({listing(predicted.regions)}) and the truth "
            f"({listing(truth.regions)}) name no class alike. --trust-ids matches by id, and "
            "--classes ID=NAME gives a true id the name that it has in the predictions."
        )

    drawn = [match for match in matches if predicted.names.keys() & match.predicted]
    if never := [
        match.name for match in matches if match not in drawn and truth.names.keys() & match.truth
    ]:
        log.warning("Never predicted, so scored as missed: %s. See --classes.", listing(never))
    is_binary = are_one_class({*predicted.names, *truth.names})
    if drawn and not (by_name or trust_ids or is_binary):
        _check_correspondence(drawn, overlap())
    return Matching(_with_numbers(matches), tuple(unpredictable), tuple(unlabelled))


def ids_in_model(drawn: Labels, model: Labels) -> dict[int, int] | None:
    """For each id that was drawn, the model's id of the same structures; None if it lacks one."""

    def owners(labels: Labels, class_id: int) -> frozenset[str]:
        return frozenset(name_key(name) for name, ids in _regions(labels) if class_id in ids)

    models_id = {owners(model, class_id): class_id for class_id in model.names}
    found = {class_id: owners(drawn, class_id) for class_id in drawn.names}
    # A structure's own id occurs nowhere if it always lies within another structure.
    if not set().union(*found.values()) <= set().union(*models_id):
        return None
    return {class_id: models_id.get(names, 0) for class_id, names in found.items()}


def _regions(labels: Labels) -> list[tuple[str, tuple[int, ...]]]:
    """As `Labels.regions`, but two classes of one name stay two."""
    return list(labels.structures.items()) or [(name, (i,)) for i, name in labels.names.items()]


def _by_name(predicted: Labels, truth: Labels) -> list[Match]:
    def ids_by_key(labels: Labels) -> dict[str, tuple[str, tuple[int, ...]]]:
        found: dict[str, tuple[str, tuple[int, ...]]] = {}
        for name, ids in _regions(labels):
            found[name_key(name)] = name, found.get(name_key(name), ("", ()))[1] + ids
        return found

    said, meant = ids_by_key(predicted), ids_by_key(truth)
    matches = [Match(*said.get(key, (name, ())), ids) for key, (name, ids) in meant.items()]
    return matches + [Match(name, ids, ()) for key, (name, ids) in said.items() if key not in meant]


def _by_id(predicted: Labels, truth: Labels, wanted: Sequence[Choice]) -> list[Match]:
    real = {
        i: name
        for side in (truth, predicted)
        for i, name in side.names.items()
        if not is_placeholder(name)
    }
    ids = {*predicted.names, *truth.names} or {1}
    if len(predicted.names) <= 1 and len(truth.names) <= 1 and are_one_class(ids):
        name = real.get(min(predicted.names, default=0)) or next(iter(real.values()), "foreground")
        return [Match(name, tuple(predicted.names or ids), tuple(truth.names or ids))]
    # An id that was asked for may be absent from all these cases.
    terms = [Choice(term.strip()) for choice in wanted for term in choice.which.split("+")]
    ids |= {truth.stored_id(term.class_id) for term in terms if term.class_id} - {0}
    structures = predicted.structures or truth.structures
    ids -= {i for members in structures.values() for i in members}
    plain = _regions(Labels.of_ids(ids, real, truth.background))
    return [Match(name, members, members) for name, members in (*structures.items(), *plain)]


def _as_learned(
    matches: list[Match], choice: Choice, predicted: Labels, truth: Labels
) -> list[Match]:
    """Score a class that `train` merged or renamed against all that it was made of."""
    name = choice.name or choice.which
    own = next((m for m in matches if m.name == name and predicted.ids_of(name)), None)
    chosen, merges = truth.select([choice], strict=False)
    true_ids = tuple(sorted({*chosen.names, *merges}))
    is_named_in_truth = truth.ids_of(name) and set(truth.ids_of(name)).isdisjoint(true_ids)
    if own is None or not true_ids or is_named_in_truth or set(true_ids) <= set(own.truth):
        return matches
    log.info("As in training, the truth is read with --classes %s.", choice)

    def is_absorbed(match: Match) -> bool:
        return predicted.names.keys().isdisjoint(match.predicted) and {*match.truth} <= {*true_ids}

    return [m._replace(truth=true_ids) if m is own else m for m in matches if not is_absorbed(m)]


def _picked(
    matches: Sequence[Match], wanted: Sequence[Choice], predicted: Labels, truth: Labels
) -> list[Match]:
    """`--classes` speaks of the truth. A name that it gives is looked for in the predictions."""
    labelled = _with_numbers([match for match in matches if match.truth]).values()
    choices = Labels.of_regions({match.name: match.truth for match in labelled})
    chosen, merges = replace(choices, background=truth.background).select(wanted)
    given_names = {choice.name for choice in wanted}
    picked = []
    for name, merged_ids in chosen.regions.items():
        true_ids = tuple(i for i in choices.names if merges.get(i, i) in merged_ids)
        parts = [match for match in labelled if match.truth == true_ids]
        parts = parts or [match for match in labelled if set(match.truth) <= set(true_ids)]
        said_ids = tuple(sorted({i for match in parts for i in match.predicted}))
        if name in given_names:
            said_ids = predicted.ids_of(name) or said_ids
        picked.append(Match(name, said_ids, true_ids))
    return picked


def _with_numbers(matches: Sequence[Match]) -> dict[int, Match]:
    """By true id, or counted from 1 where classes share ids. No two keep the same name."""
    by_number = {min(match.truth): match for match in matches}
    true_ids = [i for match in matches for i in match.truth]
    if len(set(true_ids)) < len(true_ids):
        by_number = dict(enumerate(matches, start=1))
    names = numbered({number: match.name for number, match in by_number.items()})
    return {number: by_number[number]._replace(name=name) for number, name in names.items()}


def _name_organs(
    predicted: Labels, truth: Labels, overlap: Callable[[], Overlap]
) -> tuple[Labels, Labels]:
    """Name the organs of a side that has no names, if its ids are one of the two numberings."""
    if not truth.is_named and (title := presets.numbering_of(truth.names)):
        log.info("The truth is taken to have the %s ids.", title)
        truth = replace(truth, names=presets.NUMBERINGS[title])
    if not predicted.is_named and truth.names in presets.NUMBERINGS.values():
        voxels = overlap()

        def agreement(title: str) -> tuple[int, bool]:
            names = presets.NUMBERINGS[title]
            hits = (n for (i, t), n in voxels.items() if t and names.get(i) == truth.names.get(t))
            return sum(hits), names == truth.names

        title = max(presets.NUMBERINGS, key=agreement)
        log.info("The predictions are taken to have the %s ids.", title)
        predicted = replace(predicted, names=presets.NUMBERINGS[title])
    return predicted, truth


def _papers_organs(matches: list[Match], names: Sequence[str]) -> list[Match]:
    paper = {name_key(name): name for name in names}
    organs = [
        m._replace(name=paper[name_key(m.name)]) for m in matches if name_key(m.name) in paper
    ]
    if sum(bool(match.predicted and match.truth) for match in organs) < len(paper):
        log.warning("These are not the paper's eight organs, so its tables do not compare.")
        return matches
    return organs


def _check_correspondence(matches: Sequence[Match], overlap: Mapping[tuple[int, int], int]) -> None:
    """Refuse ids of which most lie well on another true class, and hardly on their own.

    A bad model misses its targets, or confuses a few; it does not hit most of the others.
    """
    predicted_sizes: Counter[int] = Counter()
    true_sizes: Counter[int] = Counter()
    for (said, meant), voxels in overlap.items():
        predicted_sizes[said] += voxels
        true_sizes[meant] += voxels
    del true_sizes[0]

    pairs = [(*m.predicted, *m.truth) for m in matches if len(m.predicted) == len(m.truth) == 1]
    astray = []
    for said, meant in pairs:
        dice = {
            other: 2 * overlap.get((said, other), 0) / (predicted_sizes[said] + size)
            for other, size in true_sizes.items()
        }
        best = max(dice, key=dice.__getitem__, default=meant)
        if dice.get(best, 0) > max(0.3, 10 * dice.get(meant, 0)):
            astray.append(f"predicted {said} lies on true {best}")
    if 2 * len(astray) > len(pairs):
        raise LapformerError(
            f"The two sides number their classes differently: {listing(astray, 3)}.\n"
            f"Say how with --truth-ids or --predicted-ids ({', '.join(presets.NUMBERINGS)}) or "
            "with --classes 6=liver, or score as they are with --trust-ids."
        )
    if astray:
        log.warning("Check the class ids: %s.", listing(astray))
