"""`predict`: many inputs to many masks, with a table of volumes and, on request, a review page."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Literal

from lapformer import files, io
from lapformer.config import Device, Precision
from lapformer.data.pairing import group_channels
from lapformer.errors import LapformerError
from lapformer.image import Image
from lapformer.inference.segmenter import Prediction, load
from lapformer.io.source import split_suffix
from lapformer.metrics.volumes import class_statistics
from lapformer.parallel import cores, ordered_map, rank_and_world

log = logging.getLogger(__name__)

Location = str | PathLike[str]
VOLUME_COLUMNS = ("case", "class", "id", "voxels", "volume_ml", "mean_intensity", "confidence")


@dataclass
class Outcome:
    """The masks that were written, by case, and a message for each input that failed."""

    masks: dict[str, Path] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    report: Path | None = None


@dataclass(frozen=True)
class _Job:
    name: str
    sources: tuple[io.Source, ...]
    mask: Path
    maps: dict[str, Path]


def predict(
    inputs: Location | Sequence[Location],
    model: Location | Sequence[Location],
    out: Location,
    *,
    format: Literal["dicom-seg"] | None = None,
    report: bool = False,
    probabilities: bool = False,
    uncertainty: bool = False,
    overwrite: bool = False,
    series: str | None = None,
    allow_gaps: bool = False,
    trust_grid: bool = False,
    device: Device = "auto",
    precision: Precision = "auto",
) -> Outcome:
    """Segment files and folders. One that fails is listed in the outcome, and stops no other."""
    out, options = Path(out), io.ReadOptions(trust_grid, allow_gaps, series)
    paths = [Path(path) for path in ([inputs] if isinstance(inputs, str | PathLike) else inputs)]
    segmenter = load(model, device, precision)
    found = io.find_sources(paths, options)
    for message in found.skipped:
        log.warning(message)
    if not found.sources:
        nothing = f"There is no scan or picture in {', '.join(map(str, paths))}."
        raise LapformerError(found.errors[0] if found.errors else nothing)

    outcome = Outcome(errors=list(found.errors))
    maps = ["probabilities"] * probabilities + ["uncertainty"] * uncertainty
    cases = group_channels(found.sources, len(segmenter.info.preprocessing.windows))
    is_file = bool(split_suffix(out)[1]) and not out.is_dir()
    jobs = list(_jobs(cases, out, is_file, format, maps, outcome.errors))
    rank, world = rank_and_world()
    mine = jobs[rank::world]
    folder, shard = out.parent if is_file else out, f"rank{rank}" if world > 1 else ""
    table = None if is_file else folder / f"volumes{shard and '-'}{shard}.csv"
    page = folder / (f"{split_suffix(out)[0]}_report" if is_file else shard)
    _check_outputs(jobs, mine, [table, page / "report.html" if report else None], overwrite)

    review = None
    if report:
        from lapformer.report.review import ReviewWriter

        review = ReviewWriter(page, "Predictions", segmenter.classes)
        for message in outcome.errors:
            review.add_failure("(unreadable)", message)

    def segment(job: _Job) -> tuple[Image, Prediction] | str:
        try:
            image = io.read_channels(job.sources, options)
            try:
                result = segmenter.predict(
                    image, uncertainty=uncertainty or report, probabilities=probabilities
                )
            except LapformerError as error:
                raise LapformerError(f"Cannot segment {job.sources[0]}: {error}.") from error
            _save(result, job, format)
        except LapformerError as error:
            return str(error)
        return image, result

    # A volume keeps every core busy by itself, and two at once would double the memory.
    pictures = all(job.mask.suffix == ".png" for job in mine)
    rows: list[tuple[object, ...]] = []
    with ThreadPoolExecutor(cores()) as pool:
        results = ordered_map(pool, segment, mine, ahead=cores() if pictures else 0)
        for number, job in enumerate(mine, start=1):
            done = next(results)
            if isinstance(done, str):
                outcome.errors.append(done)
                if review:
                    review.add_failure(job.name, done)
                continue
            image, result = done
            outcome.masks[job.name] = job.mask
            for warning in result.warnings:
                log.warning("warning: %s: %s", job.name, warning)
            if len(mine) > 1 and (not pictures or number % 100 == 0):
                log.info("%d of %d: %s", number, len(mine), job.name)
            if table:
                confidence = round(result.confidence, 4)
                rows += [(job.name, *row, confidence) for row in class_statistics(image, result)]
            if review:
                details = result.confidence, result.warnings, result.uncertainty
                review.add(job.name, image, result, None, None, *details)
            del done, image, result
    if table and rows:
        files.write_csv(table, VOLUME_COLUMNS, rows)
    outcome.report = review.finish() if review else None
    return outcome


def _jobs(
    cases: Sequence[tuple[str, tuple[io.Source, ...]]],
    out: Path,
    is_file: bool,
    format: str | None,
    maps: Sequence[str],
    errors: list[str],
) -> Iterator[_Job]:
    if is_file and len(cases) > 1:
        raise LapformerError(
            f"There are {len(cases)} inputs, so --out must be a folder, not {out}."
        )
    for name, sources in cases:
        try:
            mask = out if is_file else out / f"{name}{io.mask_suffix(sources[0], format)}"
            suffix = io.map_suffix(sources[0]) if maps else ""
        except LapformerError as error:
            errors.append(str(error))
            continue
        beside = {
            kind: out.with_name(f"{split_suffix(out)[0]}_{kind}{suffix}")
            for kind in maps
            if is_file
        }
        yield _Job(name, sources, mask, beside or {k: out / k / f"{name}{suffix}" for k in maps})


def _check_outputs(
    jobs: Sequence[_Job], mine: Sequence[_Job], others: Sequence[Path | None], overwrite: bool
) -> None:
    uses = Counter(str(job.mask).casefold() for job in jobs)
    if clash := [job for job in jobs if uses[str(job.mask).casefold()] > 1]:
        raise LapformerError(
            f"{clash[0].sources[0]} and another input would both be saved as {clash[0].mask}. "
            "Predict them into separate folders."
        )
    outputs = [path for job in mine for path in (job.mask, *job.maps.values())]
    existing = [path for path in (*outputs, *others) if path and path.exists()]
    inputs = (path for job in jobs for source in job.sources for path in source.paths)
    protected = {path.resolve() for path in inputs} if existing else set()
    for path in existing:
        if path.resolve() in protected:
            raise LapformerError(
                f"{path} is an input, and is never replaced. Choose another --out."
            )
    if existing and not overwrite:
        raise LapformerError(f"{existing[0]} exists. Choose another --out, or add --overwrite.")


def _save(result: Prediction, job: _Job, format: Literal["dicom-seg"] | None) -> None:
    result.save(job.mask, format)
    if result.probabilities is not None:
        io.write_map(result.probabilities, result.geometry, job.maps["probabilities"])
    if result.uncertainty is not None and "uncertainty" in job.maps:
        doubt = result.uncertainty[None].astype("float32") / 255
        io.write_map(doubt, result.geometry, job.maps["uncertainty"])
