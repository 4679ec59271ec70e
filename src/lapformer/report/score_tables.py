"""An evaluation laid out as tables: ours, the paper's, and one that fits a journal's column."""

from collections.abc import Iterable
from statistics import fmean
from typing import Any

from lapformer.errors import counted, listing
from lapformer.report.tables import (
    LABELS,
    NO_VALUE,
    Table,
    format_score,
    format_spread,
    score_label,
)
from lapformer.scoring.results import Results
from lapformer.scoring.statistics import MIN_INTERVAL_CASES

_BRIEF = ("dice", "jaccard", "hd95", "mean_surface_distance", "surface_dice", "sensitivity")
_POOLED = ("dice", "sensitivity", "specificity", "accuracy", "jaccard", "thresholded_jaccard")


def score_tables(results: Results, brief: bool = False) -> list[Table]:
    """The tables of the results' protocol. `brief` keeps to what fits a terminal."""
    if not (results.rules.organs or results.rules.pools_pixels):
        return [_class_table(results, brief)]
    paper = _organ_table(results) if results.rules.organs else _pooled_table(results)
    return [paper] if brief else [paper, _class_table(results, brief)]


def column_table(results: Results, names_cases: bool = False) -> Table:
    """Mean ± SD of the main scores, narrow enough for one column of a paper."""
    notes = ["Mean ± SD over cases.", *_notes(results, names_cases)]
    if results.rules.pools_pixels:
        mean, deviations = results.mean, results.deviations["mean"]
        rows = [
            [
                LABELS[score],
                format_spread(score, mean.get(score), deviations[score]),
                format_spread(score, mean.get(f"pooled_{score}")),
            ]
            for score in _POOLED
        ]
        return Table(["", "Per image", "Pooled pixels"], rows, notes)
    columns = [score for score in ("dice", "hd95", "surface_dice") if score in results.mean]
    rows = [
        [name, *(format_spread(score, scores[score], deviations[score]) for score in columns)]
        for name, scores, deviations in _rows(results, results.deviations)
    ]
    if "surface_dice" in columns:
        notes.append(_tolerance(results))
    return Table(_header(results, columns), rows, notes)


def caveats(results: Results, names_cases: bool = True) -> list[str]:
    """What was not scored, and what flatters the scores. Every output carries these sentences."""

    def which(names: Iterable[str]) -> str:
        return f": {listing(names)}." if names_cases else "."

    notes = []
    if names := results.failed:
        cases = counted(len(names), "case")
        notes.append(f"{cases} had no prediction as predict failed, scored as missed{which(names)}")
    if missing := results.without_prediction:
        cases = counted(len(missing), "case")
        notes.append(f"{cases} had no prediction, not scored{which(missing)}")
    if not notes:
        notes.append("0 cases had no prediction.")
    if extra := results.without_truth:
        notes.append(f"{counted(len(extra), 'prediction')} had no truth, not scored{which(extra)}")
    if classes := results.unpredictable_classes:
        notes.append(f"Not scored, since the model cannot predict it: {listing(classes, 12)}.")
    if classes := results.unlabelled_classes:
        notes.append(f"Not scored, since the truth names no such class: {listing(classes, 12)}.")
    if names := results.trained_on:
        seen = counted(len(names), "case")
        notes.append(f"The model was trained on {seen}, which flatters the scores{which(names)}")
        others = [c.dice for c in results.cases if not c.trained_on and c.dice is not None]
        if others:
            notes[-1] += f" Mean Dice of the other {len(others)}: {fmean(others):.4f}."
    if names := results.warned:
        notes.append(f"predict warned of {counted(len(names), 'case')}{which(names)}")
    return notes


def _rows(results: Results, spread: dict[str, Any]) -> list[tuple[str, dict, dict]]:
    """(name, scores, their part of `spread`) for each class and, if there are several, the mean."""
    names = _in_paper_order(results)
    rows = [(name, results.classes[name], spread["classes"][name]) for name in names]
    return [*rows, ("Mean", results.mean, spread["mean"])] if len(rows) > 1 else rows


def _header(results: Results, columns: Iterable[str]) -> list[str]:
    return ["Class", *(score_label(score, results.distance_unit) for score in columns)]


def _in_paper_order(results: Results) -> list[str]:
    """The protocol's organs in their order, then any other class."""
    order = {name: position for position, name in enumerate(results.rules.organs)}
    return sorted(results.classes, key=lambda name: order.get(name, len(order)))


def _class_table(results: Results, brief: bool) -> Table:
    classes = results.classes.values()
    known = {score for scores in classes for score, value in scores.items() if value is not None}
    columns = [score for score in (_BRIEF if brief else LABELS) if score in known]

    def row(name: str, scores: dict[str, Any], bounds: dict[str, Any]) -> list[str]:
        shown = {} if brief else {score: bounds.get(score) for score in ("dice", "hd95")}
        return [name, *(format_score(s, scores.get(s), shown.get(s)) for s in columns)]

    notes = _notes(results) if results.protocol == "standard" else []
    if "surface_dice" in columns:
        notes.append(f"MSD is the mean surface distance. {_tolerance(results)}")
    if not brief and results.intervals["mean"].get("dice"):
        notes.append("In brackets: the 95% bootstrap interval over cases.")
    rows = [row(*each) for each in _rows(results, results.intervals)]
    return Table(_header(results, columns), rows, notes)


def _organ_table(results: Results) -> Table:
    def percent(scores: dict[str, Any]) -> str:
        return NO_VALUE if scores.get("dice") is None else f"{100 * scores['dice']:.2f}"

    names, mean = _in_paper_order(results), results.mean
    organs = [percent(results.classes[name]) for name in names]
    row = ["Predicted", percent(mean), format_score("hd95", mean.get("hd95")), *organs]
    return Table(["", "DSC", "HD95", *names], [row], _notes(results))


def _pooled_table(results: Results) -> Table:
    rows = [
        [title, *(format_score(score, results.mean.get(prefix + score)) for score in _POOLED)]
        for title, prefix in (("Pooled pixels", "pooled_"), ("Per image", ""))
    ]
    return Table(["", "DSC", *(LABELS[score] for score in _POOLED[1:])], rows, _notes(results))


def _tolerance(results: Results) -> str:
    return f"Surface Dice is at {results.cases[0].tolerance:g} {results.distance_unit}."


def _notes(results: Results, names_cases: bool = True) -> list[str]:
    notes = [f"{counted(len(results.cases), 'case')}, by the {results.protocol} rules."]
    if bounds := results.intervals["mean"].get("dice"):
        dice = format_score("dice", results.mean["dice"], bounds)
        notes[0] += f" Mean Dice, with its 95% bootstrap interval: {dice}."
    else:
        notes[0] += f" An interval needs {MIN_INTERVAL_CASES} scored cases."
    notes += caveats(results, names_cases)

    is_standard = not results.rules.forgives
    stand_in = ", with the image's diagonal for a distance" if is_standard else ""
    titles = {
        "missed": f"Missed{stand_in}",
        "invented": f"Invented{stand_in}",
        "absent": "Absent from both, and left out" if is_standard else "Absent from both",
    }
    outcomes = results.outcomes
    for outcome, title in titles.items():
        if found := [f"{name} in {n[outcome]}" for name, n in outcomes.items() if n[outcome]]:
            notes.append(f"{title}: {listing(found)}.")
    never_true = [
        name for name, n in outcomes.items() if n["invented"] and not n["found"] + n["missed"]
    ]
    if never_true and names_cases:
        notes.append(
            f"No true mask holds {listing(never_true, 12)}. What was never labelled can be left "
            "out with --classes."
        )
    if caution := results.rules.caution:
        notes.append(caution)
    return notes
