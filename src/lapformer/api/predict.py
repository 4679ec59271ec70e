"""`predict`: segment files, folders and data sets."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from threading import Event
from typing import TypedDict, TypeGuard, Unpack, overload

import numpy as np
from pydantic import NonNegativeInt

from lapformer import io
from lapformer.config import Config, Device, Precision
from lapformer.data.dataset import Case
from lapformer.data.inputs import find_inputs
from lapformer.data.keywords import InputKeywords, check_keywords
from lapformer.data.options import DataOptions
from lapformer.data.parts import Part
from lapformer.errors import LapformerError, listing
from lapformer.files import Location, as_path, read_text
from lapformer.io.source import split_suffix
from lapformer.model.arrays import ImageLike, as_image
from lapformer.model.prediction import Prediction
from lapformer.model.segmenter import Segmenter, load
from lapformer.model.watcher import Progress, Watcher
from lapformer.outputs import decisions, next_cases
from lapformer.outputs.batch import Batch
from lapformer.outputs.outcome import Outcome
from lapformer.outputs.paths import CasePaths, Target, check_distinct, earlier_outputs
from lapformer.outputs.writer import Method

log = logging.getLogger(__name__)

Models = Location | Sequence[Location] | Segmenter

SUGGESTIONS = 5


class ImageOptions(TypedDict, total=False):
    affine: np.ndarray | None
    spacing_mm: Sequence[float] | None
    clean: bool
    largest_part: bool | Sequence[str]
    probabilities: bool
    uncertainty: bool
    device: Device
    precision: Precision
    progress: Progress | None
    cancel: Event | None


class FileOptions(ImageOptions, InputKeywords, total=False):
    split: Part | None
    only: Location | None
    format: io.OutputFormat | None
    report: bool
    overwrite: bool
    next: int | None
    review: Location | None
    accepted_to: Location | None


class _Choices(Config):
    """The keywords that the command line checks, as a call from Python gives them."""

    split: Part | None
    format: io.OutputFormat | None
    next: NonNegativeInt | None


@overload
def predict(
    inputs: ImageLike, model: Models, out: None = None, **options: Unpack[ImageOptions]
) -> Prediction: ...
@overload
def predict(
    inputs: ImageLike | Iterable[ImageLike],
    model: Models,
    out: Location,
    **options: Unpack[FileOptions],
) -> Outcome: ...
def predict(
    inputs: ImageLike | Iterable[ImageLike],
    model: Models,
    out: Location | None = None,
    *,
    split: Part | None = None,
    only: Location | None = None,
    affine: np.ndarray | None = None,
    spacing_mm: Sequence[float] | None = None,
    clean: bool = True,
    largest_part: bool | Sequence[str] = False,
    format: io.OutputFormat | None = None,
    report: bool = False,
    probabilities: bool = False,
    uncertainty: bool = False,
    overwrite: bool = False,
    next: int | None = None,
    review: Location | None = None,
    accepted_to: Location | None = None,
    device: Device = "auto",
    precision: Precision = "auto",
    progress: Progress | None = None,
    cancel: Event | None = None,
    **data: Unpack[InputKeywords],
) -> Prediction | Outcome:
    """Segment files, folders or a data set into `out`; or, without `out`, one image into memory.

    An input that fails is listed in the outcome, and stops no other. Called again, it goes on with
    the inputs that are left. The options are those of `lapformer predict --help`, and:

    Args:
        affine, spacing_mm: An array's geometry, as `Segmenter.predict` takes it.
        clean: False is `--no-clean`.
        largest_part: True for every class, or their names.
        progress: Called with the cases done and their total; without `out`, with the slices.
        cancel: Once it is set, `Cancelled` is raised. The cases that were finished are kept.
    """
    segmenter = model if isinstance(model, Segmenter) else load(model, device, precision)
    next = _Choices.checked({"split": split, "format": format, "next": next}, "Bad option").next
    watcher = Watcher(progress, cancel)
    check_keywords(data, InputKeywords)
    options = DataOptions.checked(data, "Bad option")
    if out is None:
        layout = split, only, options.images, options.masks
        if any((*layout, format, report, next, review, accepted_to)):
            raise LapformerError("Without out, predict takes one image and writes nothing.")
        image = io.read_image(inputs, options.reading) if _is_path(inputs) else inputs
        return segmenter.predict(
            as_image(image, affine, spacing_mm, segmenter.spec.preprocessing),
            clean=clean,
            largest_part=largest_part,
            uncertainty=uncertainty,
            probabilities=probabilities,
            progress=progress,
            cancel=cancel,
        )

    out = as_path(out, "out")
    wanted = {"probabilities": probabilities, "uncertainty": uncertainty}
    target = Target(out, format, tuple(kind for kind in wanted if wanted[kind]))
    given = list(inputs) if isinstance(inputs, list | tuple | set | Iterator) else [inputs]
    if not given:
        raise LapformerError("There are no inputs.")
    paths = [Path(each) for each in given if _is_path(each)]
    if len(paths) == len(given) and affine is None and spacing_mm is None:
        cases, errors = _find_cases(paths, segmenter, options, split, only, target)
    else:
        trained, errors = segmenter.spec.preprocessing, []
        cases = target.of_images([as_image(each, affine, spacing_mm, trained) for each in given])
    if out.is_file() and not target.is_file:
        raise LapformerError(f"{out} is a file. --out must be a folder, or the name of a mask.")
    if target.is_file and len(cases) > 1:
        raise LapformerError(f"There are {len(cases)} inputs, so --out must be a folder.")
    if target.is_file and any((next, review, accepted_to)):
        raise LapformerError("--next, --review and --accepted-to need a folder as --out.")
    check_distinct(cases)
    review_file = as_path(review, "review") if review else out / decisions.REVIEW
    if next is None:
        next = SUGGESTIONS if split == "unlabelled" and not target.is_file else 0
    uses_review = review or accepted_to or (next and review_file.exists())
    decided = decisions.read_decisions(review_file) if uses_review else {}

    method = Method(segmenter, options.reading, clean, largest_part)
    batch = Batch(method, target, report, overwrite, watcher)
    batch.note_unreadable(paths, errors)
    outcome = batch.run(cases)
    if decided:
        decided = decisions.still_valid(decided, review_file, outcome.cases, out)
    if accepted_to:
        accepted = [outcome.cases[name] for name in decided if decided[name] == "accept"]
        outcome.accepted = decisions.copy_accepted(
            accepted, out, as_path(accepted_to, "accepted_to")
        )
    if next:
        outcome.next = next_cases.suggest(list(outcome.cases.values()), decided, next, out)
        next_cases.write_suggestions(outcome.next, out)
    return outcome


def _is_path(given: object) -> TypeGuard[Location]:
    return isinstance(given, str | PathLike)


def _find_cases(
    paths: Sequence[Path],
    segmenter: Segmenter,
    options: DataOptions,
    split: Part | None,
    only: Location | None,
    target: Target,
) -> tuple[list[CasePaths], list[str]]:
    """The cases, and a message for each input that cannot be one."""
    found = find_inputs(
        paths,
        options,
        split=split,
        channel_names=segmenter.spec.channel_names,
        channels=len(segmenter.spec.preprocessing.windows),
        exclude=earlier_outputs(paths, target.path),
    )
    for message in found.skipped:
        log.warning(message)
    chosen = _listed_in(as_path(only, "only"), found.cases) if only else found.cases
    cases, errors = [], list(found.errors)
    if not chosen and not (errors and target.path.is_dir()):
        nothing = f"There is no {f'{split} case' if split else 'scan or picture'} in "
        raise LapformerError(errors[0] if errors else f"{nothing}{listing(paths)}.")
    for case in chosen:
        try:
            cases.append(target.of_files(case.name, case.images))
        except LapformerError as error:
            errors.append(str(error))
    return cases, errors


def _listed_in(file: Path, cases: Sequence[Case]) -> list[Case]:
    """The cases that a text file names, one to a line, by their own name or an image's."""
    lines = [line.strip() for line in read_text(file).splitlines()]
    own = {case.name for case in cases}
    names = {line if line in own else split_suffix(Path(line))[0] for line in lines if line}
    by_image = names - own
    if missing := sorted(by_image - {image.name for case in cases for image in case.images}):
        raise LapformerError(f"{file} names images that are not in the input: {listing(missing)}.")
    return [c for c in cases if c.name in names or any(i.name in by_image for i in c.images)]
