"""Deciding what is written where, before anything is, so that nothing is lost by accident."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lapformer import io
from lapformer.errors import LapformerError, listing
from lapformer.io.source import split_suffix


@dataclass(frozen=True)
class CasePaths:
    """One case. `maps` holds the paths of its "probabilities" and "uncertainty", if wanted."""

    name: str
    sources: tuple[io.Source, ...]
    mask: Path
    maps: dict[str, Path]


def names_a_file(out: Path) -> bool:
    return bool(split_suffix(out)[1]) and not out.is_dir()


def without_outputs(
    sources: Sequence[io.Source], inputs: Sequence[Path], out: Path
) -> list[io.Source]:
    """An output folder inside an input folder holds earlier masks, which are no inputs."""
    out = out.resolve()
    if not out.is_dir() or any(path.resolve().is_relative_to(out) for path in inputs):
        return list(sources)
    return [source for source in sources if not source.paths[0].resolve().is_relative_to(out)]


def listed_in(file: Path, sources: Sequence[io.Source]) -> list[io.Source]:
    """The sources that a text file names, one to a line, with or without the suffix."""
    try:
        lines = file.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeError as error:
        raise LapformerError(f"{file} is not UTF-8 text.") from error
    names = {split_suffix(Path(line.strip()))[0] for line in lines if line.strip()}
    if missing := sorted(names - {source.name for source in sources}):
        raise LapformerError(f"{file} names images that are not in the input: {listing(missing)}.")
    return [source for source in sources if source.name in names]


def make_job(
    name: str, sources: tuple[io.Source, ...], out: Path, format: str | None, maps: Sequence[str]
) -> CasePaths:
    suffix = io.map_suffix(sources[0]) if maps else ""
    if names_a_file(out):
        stem = split_suffix(out)[0]
        return CasePaths(
            name, sources, out, {k: out.with_name(f"{stem}_{k}{suffix}") for k in maps}
        )
    mask = out / f"{name}{io.mask_suffix(sources[0], format)}"
    return CasePaths(name, sources, mask, {kind: out / kind / f"{name}{suffix}" for kind in maps})


def check_outputs(jobs: Sequence[CasePaths], outputs: Sequence[Path], overwrite: bool) -> None:
    """`jobs` are those of all ranks, and `outputs` the paths that this one will write."""
    uses = Counter(str(job.mask).casefold() for job in jobs)
    if clash := [job for job in jobs if uses[str(job.mask).casefold()] > 1]:
        raise LapformerError(
            f"{clash[0].sources[0]} and another input would both be saved as {clash[0].mask}. "
            "Predict them into separate folders."
        )
    existing = [path for path in outputs if path.exists()]
    if not existing:
        return
    inputs = {path.resolve() for job in jobs for source in job.sources for path in source.paths}
    for path in existing:
        if path.resolve() in inputs:
            raise LapformerError(f"{path} is an input, and is never replaced. Change --out.")
    if not overwrite:
        raise LapformerError(f"{existing[0]} exists. Choose another --out, or add --overwrite.")
