"""A folder of predictions, which calls may fill one after another, or at once."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import RLock

from filelock import FileLock

from lapformer import files
from lapformer.errors import LapformerError
from lapformer.outputs.paths import CasePaths, check_absent
from lapformer.outputs.record import CaseRecord, Record, hash_files
from lapformer.outputs.volumes import TABLE, unrecorded_rows, write_table

TABLE_TIME_SHARE = 0.05  # the table is written anew as often as this allows


class OutputFolder:
    """`model` is the hash that marks this call's masks, as `CaseRecord.model`."""

    def __init__(self, path: Path, model: str, overwrite: bool) -> None:
        self.path, self._model, self._overwrite = path, model, overwrite
        self._record = Record(path)
        unrecorded_rows(path / TABLE, self._record.cases)  # a user's own table stops the call here
        self._threads = RLock()
        self._processes = FileLock(path / ".predictions.lock", thread_local=False)
        self._table_due = 0.0

    @property
    def cases(self) -> dict[str, CaseRecord]:
        return self._record.cases

    @contextmanager
    def locked(self) -> Iterator[None]:
        """No other thread or call changes the folder meanwhile, and `cases` is up to date."""
        self.path.mkdir(parents=True, exist_ok=True)
        with self._threads, self._processes.acquire(poll_interval=0.005):
            self._record.catch_up()
            yield

    def finished(self, case: CasePaths, with_page: bool) -> CaseRecord | None:
        """Its record, if all that is asked for is there, as this model made it from this input."""
        earlier = self.cases.get(case.name)
        if not earlier or not earlier.frames or not self._is_ours(earlier, case.input_hash):
            return None
        is_whole = self.name_of(case.mask) == earlier.mask and set(case.maps) <= set(earlier.maps)
        is_whole = is_whole and not (with_page and earlier.frames[0].page is None)
        return earlier if is_whole and self._intact(earlier) == earlier.files else None

    def check_replaceable(self, case: CasePaths) -> None:
        """Without --overwrite, only what the same model made from the same input may go."""
        if self._overwrite:
            return
        earlier = self.cases.get(case.name)
        if not earlier:
            check_absent(case.outputs)
            return
        written = [self.path / name for name in earlier.files]
        if not self._is_ours(earlier, case.input_hash):
            other = "input" if earlier.model == self._model else "model, or with other options"
            check_absent(written, f", and was made from another {other}")
        elif earlier.frames:
            intact = self._intact(earlier)
            for path in (self.path / name for name in earlier.files if name not in intact):
                if path.exists():
                    raise LapformerError(
                        f"{path} was changed after it was predicted. If it is a correction, "
                        "move it among your labels. --overwrite would discard it."
                    )
        known = {*written, *(path.parent for path in written)}
        check_absent([path for path in case.outputs if path not in known])

    def claim(self, case: CasePaths, begun: CaseRecord) -> dict[str, str]:
        """Make room for a case's files, and note them, so that a call killed now can go on.

        Returns:
            The earlier files that stay, such as the same mask in another format.
        """
        with self.locked():
            self.check_replaceable(case)
            earlier = self.cases.get(case.name)
            kept = (
                self._intact(earlier) if earlier and self._is_ours(earlier, case.input_hash) else {}
            )
            if earlier and not kept:
                self._remove(list(self._intact(earlier)))
            coming = {self.name_of(path): "" for path in case.outputs}
            self._record.add(begun.model_copy(update={"files": kept | coming}))
        return kept

    def add(self, finished: CaseRecord) -> None:
        with self.locked():
            self._record.add(finished)
            if time.monotonic() >= self._table_due:
                with suppress(files.FileInUse):  # it may be closed before the last case
                    self.save_table()

    def add_failure(self, failed: CaseRecord, outputs: Sequence[Path]) -> None:
        """Under --overwrite its old mask goes, which would otherwise be scored as this model's."""
        with self.locked():
            earlier = self.cases.get(failed.case)
            if earlier and earlier.frames and self._is_ours(earlier, failed.input_hash):
                return  # the fault lies elsewhere, as in --format, and its mask is still right
            names = [*(earlier.files if earlier else ()), *map(self.name_of, outputs)]
            if self._overwrite:
                self._remove(names)
            elif any((self.path / name).exists() for name in names):
                return
            self._record.add(failed)

    def save_table(self) -> None:
        with self.locked():
            started = time.monotonic()
            write_table(self.path / TABLE, self.cases)
            self._table_due = started + (time.monotonic() - started) / TABLE_TIME_SHARE

    def name_of(self, path: Path) -> str:
        return path.relative_to(self.path).as_posix()

    def _is_ours(self, earlier: CaseRecord, input_hash: str) -> bool:
        return earlier.model == self._model and earlier.input_hash == input_hash

    def _intact(self, case: CaseRecord) -> dict[str, str]:
        return {
            name: digest
            for name, digest in case.files.items()
            if digest and hash_files([self.path / name]) == digest
        }

    def _remove(self, names: Sequence[str]) -> None:
        for path in (self.path / name for name in names):
            # A record may come from anywhere, so it has no say outside its folder.
            if path.is_file() and path.parent.resolve().is_relative_to(self.path.resolve()):
                path.unlink()
                if path.parent != self.path and not any(path.parent.iterdir()):
                    path.parent.rmdir()
