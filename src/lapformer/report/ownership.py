"""Writing results into a folder without replacing what its user keeps or has edited there."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

from lapformer.errors import LapformerError, listing
from lapformer.files import write_text

LEDGER = ".lapformer-written.json"  # each file's name, and its digest as it was written


def check_replaceable(folder: Path, names: Iterable[str], overwrite: bool = False) -> None:
    """Refuse unless each of these files is absent, or just as an earlier call left it."""
    if folder.is_file():
        raise LapformerError(f"{folder} is a file. Give --out a folder.")
    ours = _read_ledger(folder)
    theirs = [name for name, digest in _digests(folder, names).items() if digest != ours.get(name)]
    if theirs and not overwrite:
        raise LapformerError(
            f"{folder} holds {listing(theirs)}, which this command did not write or which changed "
            "since. Choose another --out, or replace with --overwrite."
        )


@contextmanager
def replacing(folder: Path, names: Iterable[str], overwrite: bool = False) -> Iterator[None]:
    """Check these files, and afterwards note them as ours, even if the writing was cut short."""
    names = list(names)
    check_replaceable(folder, names, overwrite)
    before = _digests(folder, names)
    try:
        yield
        before = {}
    finally:
        written = dict(_digests(folder, names).items() - before.items())
        if written:
            write_text(folder / LEDGER, json.dumps(_read_ledger(folder) | written, sort_keys=True))


def _digests(folder: Path, names: Iterable[str]) -> dict[str, str]:
    present = (name for name in names if (folder / name).is_file())
    return {name: sha256((folder / name).read_bytes()).hexdigest() for name in present}


def _read_ledger(folder: Path) -> dict[str, str]:
    try:
        return dict(json.loads((folder / LEDGER).read_bytes()))
    except OSError, ValueError, TypeError:
        return {}
