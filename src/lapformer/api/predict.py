"""`predict`: segment files and folders."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from lapformer import io
from lapformer.config import Device, Precision
from lapformer.data.pairing import group_channels
from lapformer.errors import LapformerError
from lapformer.files import Location, locations
from lapformer.io.image import Image
from lapformer.io.source import split_suffix
from lapformer.model.segmenter import Prediction, Segmenter, load
from lapformer.outputs.paths import (
    CasePaths,
    check_outputs,
    listed_in,
    make_job,
    names_a_file,
    without_outputs,
)
from lapformer.outputs.volumes import VolumeTable
from lapformer.parallel import cores, ordered_map, rank_and_world

log = logging.getLogger(__name__)

Format = Literal["dicom-seg"] | None


@dataclass
class Outcome:
    """The masks that were written, by case, and a message for each input that failed."""

    masks: dict[str, Path] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    report: Path | None = None


def predict(
    inputs: Location | Sequence[Location],
    model: Location | Sequence[Location],
    out: Location,
    *,
    only: Location | None = None,
    format: Format = None,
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
    paths = [Path(path) for path in locations(inputs)]
    segmenter = load(model, device, precision)
    maps = ["probabilities"] * probabilities + ["uncertainty"] * uncertainty
    jobs, errors = _find_jobs(paths, only, out, segmenter, format, maps, options)

    rank, world = rank_and_world()
    mine, shard = jobs[rank::world], f"-rank{rank}" if world > 1 else ""
    if names_a_file(out):
        table, page = None, out.with_name(f"{split_suffix(out)[0]}_report")
    else:
        table, page = VolumeTable(out / f"volumes{shard}.csv"), out / shard.lstrip("-")
    outputs = [path for job in mine for path in (job.mask, *job.maps.values())]
    check_outputs(jobs, outputs + [page / "report.html"] * report, overwrite)

    review = None
    if report:
        from lapformer.report.review import ReviewWriter

        review = ReviewWriter(page, "Predictions", segmenter.classes)
        for message in errors:
            review.add_failure("(unreadable)", message)

    outcome = Outcome(errors=errors)
    for job, done in _run(mine, segmenter, format, options, report):
        if isinstance(done, str):
            outcome.errors.append(done)
            if review:
                review.add_failure(job.name, done)
            continue
        image, result = done
        outcome.masks[job.name] = job.mask
        for warning in result.warnings:
            log.warning("warning: %s: %s", job.name, warning)
        if mine[1:] and (image.geometry.is_volume or len(outcome.masks) % 100 == 0):
            log.info("%d of %d: %s", len(outcome.masks), len(mine), job.name)
        if table:
            table.add(job.name, image, result)
        if review:
            details = result.confidence, result.warnings, result.uncertainty
            review.add(job.name, image, result, None, None, *details)
        del done, image, result  # before the next scan is read
    if table and outcome.masks:
        table.save()
    outcome.report = review.finish() if review else None
    return outcome


def _find_jobs(
    paths: Sequence[Path],
    only: Location | None,
    out: Path,
    segmenter: Segmenter,
    format: Format,
    maps: Sequence[str],
    options: io.ReadOptions,
) -> tuple[list[CasePaths], list[str]]:
    found = io.find_sources(paths, options)
    for message in found.skipped:
        log.warning(message)
    sources, errors = without_outputs(found.sources, paths, out), list(found.errors)
    if only:
        sources = listed_in(Path(only), sources)
    if not sources:
        nothing = f"There is no scan or picture in {', '.join(map(str, paths))}."
        raise LapformerError(errors[0] if errors else nothing)
    cases = group_channels(sources, len(segmenter.spec.preprocessing.windows))
    if names_a_file(out) and cases[1:]:
        raise LapformerError(f"There are {len(cases)} inputs, so --out must be a folder.")
    jobs = []
    for name, channels in cases:
        try:
            jobs.append(make_job(name, channels, out, format, maps))
        except LapformerError as error:
            errors.append(str(error))
    return jobs, errors


def _run(
    jobs: Sequence[CasePaths],
    segmenter: Segmenter,
    format: Format,
    options: io.ReadOptions,
    report: bool,
) -> Iterator[tuple[CasePaths, tuple[Image, Prediction] | str]]:
    """Segment and save each job, and yield its result or its error."""

    def attempt(job: CasePaths) -> tuple[CasePaths, tuple[Image, Prediction] | str]:
        wanted = {kind: kind in job.maps for kind in ("probabilities", "uncertainty")}
        try:
            image = io.read_channels(job.sources, options)
            try:
                result = segmenter.predict(
                    image,
                    probabilities=wanted["probabilities"],
                    uncertainty=wanted["uncertainty"] or report,
                )
            except LapformerError as error:
                raise LapformerError(f"Cannot segment {job.sources[0]}: {error}") from error
            result.save(job.mask, format)
            if result.probabilities is not None:
                io.write_map(result.probabilities, result.geometry, job.maps["probabilities"])
            if result.uncertainty is not None and wanted["uncertainty"]:
                doubt = result.uncertainty[None].astype("float32") / 255
                io.write_map(doubt, result.geometry, job.maps["uncertainty"])
        except LapformerError as error:
            return job, str(error)
        return job, (image, result)

    # A volume keeps every core busy by itself, and two at once would double the memory.
    pictures = all(job.mask.suffix == ".png" for job in jobs)
    with ThreadPoolExecutor(cores()) as pool:
        yield from ordered_map(pool, attempt, jobs, ahead=cores() if pictures else 0)
