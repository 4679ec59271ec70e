import os

import numpy as np
import pytest

import lapformer
from lapformer import LapformerError
from lapformer.data.layouts.manifest import is_manifest
from lapformer.files import write_csv
from lapformer.outputs.decisions import read_decisions
from lapformer.outputs.next_cases import choose


def test_the_doubtful_are_chosen_but_not_twice_from_one_kind():
    looks = np.repeat(np.eye(3), 4, axis=0) + np.random.default_rng(0).normal(0, 0.01, (12, 3))
    doubts = np.array([0.9, 0.8, 0.8, 0.8, 0.1, 0.6, 0.1, 0.1, 0.1, 0.1, 0.1, 0.5])
    assert choose(doubts, looks, 3, np.zeros(12, bool)) == [0, 5, 11]
    assert choose(doubts, looks, 1, np.arange(12) == 4) == [4]
    assert sorted(choose(doubts, looks, 99, np.zeros(12, bool))) == list(range(12))


def test_the_review_pages_decisions_steer_the_list(run, tmp_path, caplog):
    from lapformer.data.phantoms import write_phantoms

    data, out = tmp_path / "data", tmp_path / "out"
    write_phantoms(data, range(20, 26), (64, 64, 12))
    for mask in sorted((data / "masks").iterdir())[1:]:
        mask.unlink()
    first = lapformer.predict(data, run, out, split="unlabelled")
    most, *_, least = (each.case for each in first.next)
    assert first.cases[most].confidence == min(case.confidence for case in first.cases.values())
    assert len((out / "next.csv").read_text().splitlines()) == 1 + 5
    assert not is_manifest(out / "next.csv")

    review = out / "review.csv"
    review.write_text(f"case,decision,note\n{most},accept,\n{least},reject,too small\n")
    again = lapformer.predict(data, run, out, split="unlabelled", accepted_to=data / "masks")
    assert again.next[0].case == least and len(again.next) == 4
    assert (data / "masks" / f"{most}.nii.gz").read_bytes() == first.masks[most].read_bytes()

    (data / "masks" / f"{most}.nii.gz").unlink()
    os.utime(review, (0, 0))
    stale = lapformer.predict(data, run, out, split="unlabelled", accepted_to=data / "masks")
    assert not stale.accepted and "older than the masks" in caplog.text


def test_decisions_as_a_spreadsheet_saves_them(tmp_path):
    path = tmp_path / "review.csv"
    path.write_text('\ufeffMy review\nNote;Case;Decision\n"a;b";\'=1;Accept \n;;\nx;é;\n', "utf-8")
    assert read_decisions(path) == {"=1": "accept"}
    names = ["'t Hart", "'=1", "-2"]
    write_csv(path, ["case", "decision"], [[name, "reject"] for name in names])
    assert list(read_decisions(path)) == names
    path.write_text("case,decision\na,maybe\n")
    with pytest.raises(LapformerError, match="a has 'maybe'"):
        read_decisions(path)
