"""The review page's accept and reject, read back."""

import csv
import logging
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from lapformer import files
from lapformer.errors import LapformerError, listing
from lapformer.outputs.record import CaseRecord

log = logging.getLogger(__name__)

REVIEW = "review.csv"
_WORDS = {"accept": "accept", "accepted": "accept", "reject": "reject", "rejected": "reject"}


def read_decisions(path: Path) -> dict[str, str]:
    """Each decided case's "accept" or "reject"."""
    decisions = {}
    for case, decision in _rows(path):
        case, word = files.csv_text(case), decision.casefold()
        if word and word not in _WORDS:
            raise LapformerError(f"{path}: {case} has {word!r}. Write accept, reject or nothing.")
        if word:
            decisions[case] = _WORDS[word]
    return decisions


def _rows(path: Path) -> list[tuple[str, str]]:
    """The case and the decision of each row under the header, as a spreadsheet may save them."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines(keepends=True)
        for delimiter in ",;\t":
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
            for header in reader:
                titles = [title.strip().casefold() for title in header]
                if "case" in titles and "decision" in titles:
                    rows = (dict(zip(titles, row, strict=False)) for row in reader if row != header)
                    return [
                        (r.get("case", "").strip(), r.get("decision", "").strip()) for r in rows
                    ]
    except (OSError, UnicodeError, csv.Error) as error:
        raise LapformerError(f"Cannot read {path}: {error}. It should be CSV UTF-8.") from error
    raise LapformerError(f"{path} needs a header line with the columns case and decision.")


def still_valid(
    decisions: Mapping[str, str], path: Path, cases: Mapping[str, CaseRecord], folder: Path
) -> dict[str, str]:
    """Without the decisions that were saved before their mask was made, and so judged another."""
    saved = path.stat().st_mtime
    known = {name: cases[name] for name in decisions if name in cases and cases[name].frames}
    stale = {name for name, case in known.items() if (folder / case.mask).stat().st_mtime > saved}
    if stale:
        log.warning(
            "%s is older than the masks of %s, and is not used for them.",
            path,
            listing(sorted(stale)),
        )
    return {name: decisions[name] for name in known if name not in stale}


def copy_accepted(cases: Sequence[CaseRecord], folder: Path, labels: Path) -> list[str]:
    """Copy these cases' masks among a data set's labels. A label that is there already stays."""
    copied = []
    for case in cases:
        source, target = folder / case.mask, labels / case.mask
        if target.exists():
            continue
        with files.atomic(target) as scratch:
            if source.is_dir():
                shutil.copytree(source, scratch)
            else:  # with the voxel file of a header, if it has one
                for name in case.files:
                    if Path(name).with_suffix("") == Path(case.mask).with_suffix(""):
                        shutil.copyfile(folder / name, scratch.with_name(name))
        copied.append(case.case)
    return copied
