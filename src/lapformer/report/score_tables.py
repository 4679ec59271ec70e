"""An evaluation laid out as tables: ours, and the paper's."""

from collections.abc import Iterable
from typing import Any

from lapformer.data.presets import TRANSUNET_CLASSES
from lapformer.errors import listing
from lapformer.report.tables import LABELS, NO_VALUE, Table, format_score, score_label
from lapformer.scoring.results import Results

_BRIEF = ("dice", "jaccard", "hd95", "mean_surface_distance", "surface_dice", "sensitivity")
_ISIC = ("dice", "sensitivity", "specificity", "accuracy", "jaccard", "thresholded_jaccard")


def score_tables(results: Results, brief: bool = False) -> list[Table]:
    """The tables of the results' protocol. `brief` keeps to what fits a terminal."""
    if isinstance(results, dict):
        results = Results.from_json(results)
    paper = {"synapse": _synapse_table, "isic": _isic_table}.get(results.protocol)
    if paper is None:
        return [_class_table(results, brief)]
    return [paper(results)] if brief else [paper(results), _class_table(results, brief)]


def in_paper_order(names: Iterable[str]) -> list[str]:
    """The paper's eight organs in its order, then any other class."""
    order = {name: position for position, name in enumerate(TRANSUNET_CLASSES.values())}
    return sorted(names, key=lambda name: order.get(name, len(order)))


def _class_table(results: Results, brief: bool) -> Table:
    classes, intervals = results.classes, results.intervals
    known = {s for scores in classes.values() for s, value in scores.items() if value is not None}
    columns = [score for score in (_BRIEF if brief else LABELS) if score in known]

    def row(name: str, scores: dict[str, Any], bounds: dict[str, Any]) -> list[str]:
        shown = {} if brief else {score: bounds.get(score) for score in ("dice", "hd95")}
        return [name, *(format_score(s, scores.get(s), shown.get(s)) for s in columns)]

    names = in_paper_order(classes) if results.protocol == "synapse" else classes
    rows = [row(name, classes[name], intervals["classes"][name]) for name in names]
    if len(rows) > 1:
        rows.append(row("Mean", results.mean, intervals["mean"]))
    header = ["Class", *(score_label(score, results.distance_unit) for score in columns)]
    key = []
    if "surface_dice" in columns:
        tolerance = f"{results.cases[0].tolerance:g} {results.distance_unit}"
        key = [f"MSD is the mean surface distance. Surface Dice is at {tolerance}."]
    if not brief and intervals["mean"].get("dice"):
        key.append("In brackets: the 95% bootstrap interval over cases.")
    return Table(header, rows, [*_notes(results), *key] if results.protocol == "standard" else key)


def _synapse_table(results: Results) -> Table:
    def percent(scores: dict[str, Any]) -> str:
        return NO_VALUE if scores.get("dice") is None else f"{100 * scores['dice']:.2f}"

    names, mean = in_paper_order(results.classes), results.mean
    organs = [percent(results.classes[name]) for name in names]
    row = ["Predicted", percent(mean), format_score("hd95", mean.get("hd95")), *organs]
    caution = (
        "The synapse rules reward some failures (an invented organ has Dice 1, a missed one HD95 0)"
        " and measure in voxels. Use them only to compare with published tables."
    )
    return Table(["", "DSC", "HD95", *names], [row], [*_notes(results), caution])


def _isic_table(results: Results) -> Table:
    rows = [
        [title, *(format_score(score, results.mean.get(prefix + score)) for score in _ISIC)]
        for title, prefix in (("Pooled pixels", "pooled_"), ("Per image", ""))
    ]
    key = "The paper pools pixels. ISIC 2017 ranks by Jaccard per image, and 2018 by its cut form."
    return Table(["", "DSC", *(LABELS[s] for s in _ISIC[1:])], rows, [*_notes(results), key])


def _notes(results: Results) -> list[str]:
    count = len(results.cases)
    notes = [f"{count} case{'s' * (count != 1)}, by the {results.protocol} rules."]
    if bounds := results.intervals["mean"].get("dice"):
        dice = format_score("dice", results.mean["dice"], bounds)
        notes[0] += f" Mean Dice, with its 95% bootstrap interval: {dice}."
    absent = "Absent from both" + ("" if results.protocol == "synapse" else ", and left out")
    for outcome, title in (("missed", "Missed"), ("invented", "Invented"), ("absent", absent)):
        found = [f"{name} in {n[outcome]}" for name, n in results.outcomes.items() if n[outcome]]
        if found:
            notes.append(f"{title}: {listing(found)}.")
    unpaired = {"prediction": results.without_prediction, "truth": results.without_truth}
    for side, names in unpaired.items():
        if names:
            notes.append(f"{len(names)} not scored for lack of a {side}: {listing(names)}.")
    return notes
