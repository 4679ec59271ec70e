"""Writing files so that a crash or a full disk never leaves half of one."""

import csv
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from lapformer.errors import LapformerError

Location = str | os.PathLike[str]

SCRATCH_PREFIX = ".partial-"


def locations(given: Location | Sequence[Location]) -> list[Location]:
    """One location or several, as a list."""
    return [given] if isinstance(given, str | os.PathLike) else list(given)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path of the same name; what is written there replaces `path` on success.

    Files written beside it (the `.raw` of an `.mhd`) move too. A folder may be written in place
    of a file, if `path` is absent or an empty folder.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=SCRATCH_PREFIX, dir=path.parent))
        try:
            yield scratch / path.name
            for written in sorted(scratch.iterdir(), key=lambda file: file.name == path.name):
                if written.is_file():
                    with written.open("rb+") as stream:
                        os.fsync(stream.fileno())
                written.replace(path.parent / written.name)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise LapformerError(f"Cannot write {path}: {error.strerror or error}.") from error


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table in which no text can turn into a spreadsheet formula."""
    with atomic(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([_inert(cell) for cell in row] for row in (header, *rows))


def _inert(cell: object) -> object:
    is_formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if is_formula else cell
