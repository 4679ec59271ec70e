"""Many cases: skipping those that are done, sharing out the rest, and the table and page."""

import logging
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from lapformer import files
from lapformer.errors import LapformerError
from lapformer.model.watcher import Watcher
from lapformer.outputs.folder import OutputFolder
from lapformer.outputs.outcome import Outcome
from lapformer.outputs.paths import CasePaths, Target, beside, check_absent
from lapformer.outputs.record import CaseRecord
from lapformer.outputs.writer import CaseWriter, Method
from lapformer.parallel import cores, ordered_map, rank_and_world
from lapformer.report.prediction import cut_note

if TYPE_CHECKING:
    from lapformer.report.review import ReviewWriter

log = logging.getLogger(__name__)

PAGE = "report.html"
PICTURES_PER_MESSAGE = 100


class Batch:
    """One call's work. With a file as its target, there is no folder, and so no record."""

    def __init__(
        self, method: Method, target: Target, report: bool, overwrite: bool, watcher: Watcher
    ) -> None:
        self._method, self._overwrite, self._watcher = method, overwrite, watcher
        self._folder = (
            None if target.is_file else OutputFolder(target.path, method.digest, overwrite)
        )
        self._page_folder = beside(target.path, "report", "") if target.is_file else target.path
        self._review = self._new_review() if report else None
        self._writer = CaseWriter(method, target.format, self._folder, self._review, watcher.cancel)
        self._unreadable: list[str] = []

    def note_unreadable(self, given: Sequence[Path], errors: Sequence[str]) -> None:
        """`errors` are of inputs too broken to be found as cases, which they may once have been."""
        self._unreadable = list(errors)
        if not self._folder or not errors:
            return
        for earlier in list(self._folder.cases.values()):
            location = Path(earlier.input)
            as_typed = [
                path / location.relative_to(path.absolute())
                for path in given
                if location.is_relative_to(path.absolute())
            ]
            error = next((text for text in errors for path in as_typed if _names(text, path)), None)
            if error:
                failed = self._writer.blank_record(earlier.case, earlier.input)
                self._folder.add_failure(failed.model_copy(update={"error": error}), [])

    def run(self, cases: Sequence[CasePaths]) -> Outcome:
        rank, world = rank_and_world()
        mine = cases[rank::world]
        done = self._done_before(mine)
        left = [case for case in mine if case.name not in done]
        self._check(left)
        if done:
            log.info("%d of %d were done before.", len(done), len(mine))
        outcome = Outcome(errors=list(self._unreadable), skipped=list(done))

        # A volume keeps every core busy by itself, and two at once would double the memory.
        pictures = not self._method.segmenter.spec.preprocessing.volumes
        try:
            with ThreadPoolExecutor(cores()) as pool:
                if pictures:
                    records = ordered_map(pool, self._writer.write, left, ahead=cores())
                else:  # in this thread, which Ctrl-C reaches
                    records = (self._writer.write(case) for case in left)
                for record in records:
                    done[record.case] = record
                    _say(record, len(done), len(mine), pictures)
                    self._watcher.tell(len(done), len(mine))
        except BaseException:
            with suppress(LapformerError):  # the reason for stopping matters more
                self._finish(outcome, done)
            raise
        for case in mine:
            record = done[case.name]
            if record.error:
                outcome.errors.append(record.error)
            else:
                outcome.masks[case.name], outcome.cases[case.name] = case.mask, record
        self._finish(outcome, done)
        return outcome

    def _done_before(self, cases: Sequence[CasePaths]) -> dict[str, CaseRecord]:
        if not self._folder:
            return {}
        found = (self._folder.finished(case, self._review is not None) for case in cases)
        done = {record.case: record for record in found if record}
        # --overwrite goes on with a stopped call too, but it does a finished one again.
        return {} if self._overwrite and len(done) == len(cases) else done

    def _check(self, cases: Sequence[CasePaths]) -> None:
        if self._overwrite:
            return
        if not self._folder:
            check_absent([path for case in cases for path in case.outputs])
        elif self._folder.path.exists():
            with self._folder.locked():
                for case in cases:
                    self._folder.check_replaceable(case)
        recorded = self._folder.cases.values() if self._folder else ()
        has_our_page = any(c.error or any(frame.page for frame in c.frames) for c in recorded)
        if self._review and not has_our_page:
            check_absent([self._page_folder / PAGE])

    def _finish(self, outcome: Outcome, done: dict[str, CaseRecord]) -> None:
        if not self._folder:
            outcome.report = self._write_page(list(done.values()))
        elif self._folder.cases:
            with self._folder.locked():
                outcome.report = self._write_page(list(self._folder.cases.values()))
                try:
                    self._folder.save_table()
                except files.FileInUse as error:
                    outcome.errors.append(f"{error} The same command then completes it.")

    def _write_page(self, cases: Sequence[CaseRecord]) -> Path | None:
        """Of all the folder's cases that have an entry, whichever call made them."""
        if not self._review or not cases:
            return None
        page, labels = self._new_review(), self._method.segmenter.spec.labels
        messages = {case.error for case in cases}
        for message in self._unreadable:
            if message not in messages:
                page.add_failure("(unreadable)", message)
        for case in sorted(cases, key=lambda case: case.case):
            if case.error:
                page.add_failure(case.case, case.error)
            for frame in case.frames:
                if frame.page and case.labels == labels:
                    page.add_entry(frame.page)
        return page.finish()

    def _new_review(self) -> ReviewWriter:
        from lapformer.report.review import ReviewWriter

        return ReviewWriter(self._page_folder, "Predictions", self._method.segmenter.spec.labels)


def _names(message: str, path: Path) -> bool:
    """Whether a message is about this file, or about a file in this folder."""
    return bool(re.search(rf"(^|\s){re.escape(str(path))}([\s:,/\\]|\.?$)", message))


def _say(case: CaseRecord, done: int, total: int, pictures: bool) -> None:
    if total > 1 and not case.error and (not pictures or done % PICTURES_PER_MESSAGE == 0):
        cut = [] if pictures else cut_note(case.frames[0].volumes)
        log.info(". ".join([f"{done} of {total}: {case.case}", *cut]))
    for warning in case.warnings:
        log.warning("warning: %s: %s", case.case, warning)
