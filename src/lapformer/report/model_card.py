"""A model's card and a methods paragraph, from its spec and what its run recorded.

Nothing here names a case or a path, so both can be published. A fact that was not recorded is
left out, never assumed.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from lapformer.errors import counted
from lapformer.files import write_text
from lapformer.io.orientation import plane_of
from lapformer.model.spec import ModelSpec
from lapformer.nn.architecture import SIZES
from lapformer.report.score_tables import column_table
from lapformer.report.tables import Table, format_spread, markdown_text
from lapformer.scoring.results import Results

CARD_NAME = "README.md"
_PAPER = "Laplacian-Former (Azad et al., MICCAI 2023, arXiv:2309.00108)"
_VARIANTS = {
    "no-bridge": "It had no bridge.",
    "effformer": "It had neither the frequency attention nor the bridge.",
    "standard": "Softmax attention took the place of the paper's.",
}
_SYMMETRIES = {"left-right": "left-right flips", "any": "flips and free rotation"}
_NO_VALIDATION = "No case was held back, so the model has no validation score."


def write_model_card(
    model_folder: Path, spec: ModelSpec, results: Results | None, methods_path: Path
) -> None:
    """Write the card into the model's folder, and the paragraph alone to `methods_path`."""
    paragraph = markdown_text(methods_paragraph(spec, results))
    write_text(methods_path, paragraph + "\n")
    labels = spec.labels
    classes = [
        [name, ", ".join(str(labels.stored_id(i)) for i in ids)]
        for name, ids in labels.regions.items()
    ]
    sections = {
        "Classes": Table(["Class", "Id"], classes).markdown(),
        "Validation": column_table(results).markdown() if results else _NO_VALIDATION,
        "Methods": paragraph,
        "Credit and terms": _bullets(_credits(spec.provenance)),
        "Limits": _bullets(_limits(spec.provenance, results)),
    }
    opening = f"Segments {_and(labels.regions, 8)} in {_images(spec)}."
    parts = [
        "# Model card",
        f"{markdown_text(opening)} **For research only; it is no medical device.**",
        "    lapformer predict SCANS --model THIS_FOLDER --out MASKS",
        *(f"## {title}\n\n{text.strip()}" for title, text in sections.items()),
    ]
    write_text(model_folder / CARD_NAME, "\n\n".join(parts) + "\n")


def methods_paragraph(spec: ModelSpec, results: Results | None) -> str:
    """Plain text, in the past tense."""
    facts = spec.provenance
    parts = (_data(spec), _inputs(spec), _network(spec), _training(facts), _scores(spec, results))
    return " ".join(sentence for part in parts for sentence in part if sentence)


def _data(spec: ModelSpec) -> list[str]:
    facts = spec.provenance

    # File names that join no two cases do not show that these are of different patients.
    is_assumed = facts.get("patients_from") == "the file names" and all(
        facts.get(f"{part}_patients") == facts.get(f"{part}_cases")
        for part in ("training", "validation")
    )

    def cases(part: str) -> str:
        patients = None if is_assumed else facts.get(f"{part}_patients")
        whose = f" from {counted(patients, 'patient')}" if patients else ""
        return counted(facts[f"{part}_cases"], "case") + whose

    task = f"We trained a network to segment {_and(spec.labels.regions, 30)} in {_images(spec)}"
    if facts.get("training_cases"):
        task += f", on {cases('training')}"
    if facts.get("validation_cases"):
        task += f", and validated it on {cases('validation')}"
        task += _filled(" (split: {split})", facts)
    return [
        f"{task}.",
        "Each case was taken to be of a different patient."
        if is_assumed
        else _filled("Patients were told apart by {patients_from}.", facts),
        f"A test split of {counted(held_out, 'case')} was neither trained nor scored on."
        if (held_out := facts.get("test_cases"))
        else "",
    ]


def _inputs(spec: ModelSpec) -> list[str]:
    trained = spec.preprocessing
    rows, columns = trained.size
    if trained.spacing_mm:
        grid = f"resampled to {trained.spacing_mm:.3g} mm"
    elif trained.zoom:
        grid = "kept at their own size" if trained.zoom == 1 else f"scaled by {trained.zoom:.3g}"
    else:
        grid = f"resized to {'' if trained.stretch else 'about '}{rows}×{columns} pixels"
    what = "Images"
    if trained.volumes:
        what = f"{plane_of(trained.axes).capitalize()} slices" if trained.spacing_mm else "Slices"
        what = "Slices, in each scan's own plane," if trained.own_plane else what
        if len(set(trained.neighbours)) > 1:
            grid += f", and given to the network {len(set(trained.neighbours))} at a time"
    views = 1 + len(spec.flips)
    cropped = "cropped to the body, " if trained.crop_to_body else ""
    windows = dict.fromkeys(
        f"{window[0]:g} to {window[1]:g}{' HU' if modality == 'CT' else ''}"
        if window
        else "each image's 0.5th to 99.5th percentile"
        for modality, window in zip(trained.modalities, trained.windows, strict=True)
    )
    return [
        f"{what} were {cropped}{grid}.",
        f"Intensities were scaled from {_and(windows)}.",
        f"Predictions were averaged over {views} flipped views." if views > 1 else "",
    ]


def _network(spec: ModelSpec) -> list[str]:
    facts, design = spec.provenance, spec.architecture
    named = SIZES.get(facts.get("size", ""))
    has_named_size = named and design.model_dump(include=set(named)) == named
    details = _present(facts, "size {size}") if has_named_size else []
    details += _present(facts, "{parameters:,} parameters")
    software = _present(facts, "lapformer {lapformer}", "PyTorch {torch}")
    sentence = f"The network was a {_PAPER}"
    sentence += f" of {' with '.join(details)}" if details else ""
    sentence += f", as implemented in {' on '.join(software)}" if software else ""
    start = "It started from random weights." if "parent" in facts else ""
    if parent := facts.get("parent"):
        part = "The encoder alone" if facts.get("parent_is_encoder") else "It"
        start = f"{part} started from the weights of {_cited(parent)}."
    teacher = facts.get("teacher")
    return [
        f"{sentence}.",
        "Its transformer blocks lay on a ConvNeXt-atto encoder." if design.backbone else "",
        _VARIANTS.get(design.variant, ""),
        start,
        f"It was also taught by {_cited(teacher)}." if teacher else "",
    ]


def _training(facts: Mapping[str, Any]) -> list[str]:
    timed = {**facts, "minutes": facts.get("seconds", 0) / 60}
    course = _present(facts, "for {steps:,} steps", "of {batch_size} crops")
    course += _present(facts, "of {patch[0]}×{patch[1]} pixels", "by the {recipe} recipe")
    recipe = _present(
        facts, "{optimiser}", "peak learning rate {learning_rate:g}", "{loss}", "seed {seed}"
    )
    circumstances = _present(timed, "took {minutes:.1f} minutes", "on {hardware}")
    circumstances += _present(facts, "in {precision}", "on {date}")
    details = f" ({'; '.join(recipe)})" if recipe else ""
    return [
        f"It was trained {' '.join(course)}{details}." if facts.get("steps") else "",
        _augmentation(facts),
        f"This {' '.join(circumstances)}." if facts.get("seconds") else "",
    ]


def _augmentation(facts: Mapping[str, Any]) -> str:
    strength = facts.get("augmentation_strength", 1)
    if not strength or "augmentation" not in facts:
        return "" if strength else "There was no augmentation."
    share = f", at {strength:.2g} times its usual strength," if strength != 1 else ""
    sentence = f"Augmentation{share} was {facts['augmentation']}."
    if facts.get("symmetry") == "none":
        return f"{sentence} No image was mirrored."
    if facts.get("recipe") == "fast" and (flips := _SYMMETRIES.get(facts.get("symmetry", ""))):
        return f"{sentence[:-1]}, with {flips}."
    return sentence


def _scores(spec: ModelSpec, results: Results | None) -> list[str]:
    if results is None:
        return [_NO_VALIDATION]
    mean, deviations = results.mean, results.deviations["mean"]
    dice, hd95 = (format_spread(s, mean.get(s), deviations[s]) for s in ("dice", "hd95"))
    spread = ["mean ± SD over cases"] if deviations["dice"] is not None else []
    if bounds := results.intervals["mean"]["dice"]:
        spread.append(f"95% bootstrap interval of the mean Dice {bounds[0]:.3f} to {bounds[1]:.3f}")
    details = f" ({'; '.join(spread)})" if spread else ""
    outcomes = results.outcomes.values()
    any_lost = any(counts["missed"] or counts["invented"] for counts in outcomes)
    return [
        f"On {counted(len(results.cases), 'validation case')}, at full resolution, Dice was "
        f"{dice} and HD95 {hd95} {results.distance_unit}{details}.",
        "A missed or invented class counted as Dice 0, with the image's diagonal as its distance."
        if any_lost
        else "",
        "Validation also decided which cleaning of the masks was kept." if spec.cleaning else "",
    ]


def _credits(facts: Mapping[str, Any]) -> list[str]:
    lines = [f"Network: {_PAPER}."]
    for role, key in (("Starting weights", "parent"), ("Teacher", "teacher")):
        if model := facts.get(key):
            terms = model.get("terms") or "not recorded"
            lines.append(f"{role}: {_cited(model)}. Terms: {terms.rstrip('.')}.")
    return [*lines, "The training data's credit and terms are for this model's maker to add here."]


def _limits(facts: Mapping[str, Any], results: Results | None) -> list[str]:
    lines = ["It was tried on no data from another scanner, protocol or population than its own."]
    if results:
        lines.append("Validation cases come from the training data's source, and are no test set.")
    if results and (facts.get("parent") or facts.get("teacher")):
        lines.append("If a model that it learned from saw those cases, the scores are flattered.")
    return lines


def _images(spec: ModelSpec) -> str:
    trained = spec.preprocessing
    modalities = _and(dict.fromkeys(each for each in trained.modalities if each != "other"))
    channels = f" ({', '.join(spec.channel_names)})" if len(spec.channel_names) > 1 else ""
    return f"{modalities} {'volumes' if trained.volumes else '2D images'}{channels}".strip()


def _cited(model: Mapping[str, str]) -> str:
    credit = model.get("credit", "").rstrip(".")
    return f"{model['name']} ({credit})" if credit else model["name"]


def _filled(template: str, facts: Mapping[str, Any]) -> str:
    """The text with its facts; empty if one is unknown, or is a count of nothing."""
    try:
        return template.format_map({k: v for k, v in facts.items() if v or (k, v) == ("seed", 0)})
    except KeyError:
        return ""


def _present(facts: Mapping[str, Any], *templates: str) -> list[str]:
    return [text for template in templates if (text := _filled(template, facts))]


def _and(items: Iterable[str], most: int = 5) -> str:
    names = list(items)
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {markdown_text(line)}" for line in lines)
