"""Writing files safely."""

import os
from pathlib import Path

import pytest

from lapformer import files
from lapformer.errors import LapformerError


def test_the_scratch_folder_has_ordinary_permissions(tmp_path):
    """On Windows, a file keeps the ACL of the folder in which it was made."""
    (tmp_path / "ordinary").mkdir()
    with files.atomic(tmp_path / "a.txt") as scratch:
        assert scratch.parent.stat().st_mode == (tmp_path / "ordinary").stat().st_mode
        scratch.touch()


def test_a_target_that_is_open_in_excel_is_named_and_kept(tmp_path, monkeypatch):
    def refuse(source, target):
        error = PermissionError(13, "Access is denied")
        error.winerror = 5
        raise error

    files.write_text(tmp_path / "curves.csv", "old")
    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(files.FileInUse, match=r"curves\.csv.*open in another program"):
        files.write_text(tmp_path / "curves.csv", "new")
    assert os.listdir(tmp_path) == ["curves.csv"]  # noqa: PTH208
    assert (tmp_path / "curves.csv").read_text() == "old"


def test_a_wrong_type_is_named():
    with pytest.raises(LapformerError, match="out must be a path, not int"):
        files.as_path(3, "out")
