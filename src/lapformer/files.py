"""Writing files so that a crash or a full disk never leaves half of one."""

import csv
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from lapformer.errors import LapformerError

Location = str | os.PathLike[str]

SCRATCH_PREFIX = ".partial-"

_FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r")
_WINDOWS_IN_USE = (5, 32, 33)  # access denied, and sharing and lock violations


class FileInUse(LapformerError):
    """Another program has the target open, which on Windows keeps it from being replaced."""


def as_path(given: object, name: str) -> Path:
    """`name` is the argument's, for the message."""
    if not isinstance(given, str | os.PathLike):
        raise LapformerError(f"{name} must be a path, not {type(given).__name__}.")
    return Path(given)


def locations(given: Location | Sequence[Location]) -> list[Location]:
    """One location or several, as a list."""
    return [given] if isinstance(given, str | os.PathLike) else list(given)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise LapformerError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise LapformerError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path of the same name; what is written there replaces `path` on success.

    Files written beside it (the `.raw` of an `.mhd`) move too. A folder may be written in place
    of a file. If `path` is a folder already, the new files move into it one by one.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Not mkdtemp: on Windows, files keep its owner-only ACL after they are moved out.
        scratch = path.parent / f"{SCRATCH_PREFIX}{uuid.uuid4().hex[:12]}"
        scratch.mkdir()
        try:
            yield scratch / path.name
            for written in sorted(scratch.iterdir(), key=lambda file: file.name == path.name):
                if written.is_file():
                    with written.open("rb+") as stream:
                        os.fsync(stream.fileno())
                _move(written, path.parent / written.name)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise LapformerError(f"Cannot write {path}: {error.strerror or error}.") from error


def _move(written: Path, target: Path) -> None:
    if written.is_dir() and target.is_dir():
        for member in written.iterdir():
            _move(member, target / member.name)
        return
    try:
        written.replace(target)
    except PermissionError as error:
        if getattr(error, "winerror", None) in _WINDOWS_IN_USE and target.is_file():
            raise FileInUse(
                f"Cannot replace {target}: it is read-only, or open in another program, such as "
                "Excel. Close it and try again."
            ) from error
        raise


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
    """Text that already has apostrophes before such a sign gets one more, to be told apart."""
    is_formula = isinstance(cell, str) and cell.lstrip("'").startswith(_FORMULA_SIGNS)
    return f"'{cell}" if is_formula else cell


def csv_text(cell: str) -> str:
    """The text that `write_csv` was given for this cell."""
    return cell.removeprefix("'") if cell.lstrip("'").startswith(_FORMULA_SIGNS) else cell
