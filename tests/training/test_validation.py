"""The one pass over the validation cases."""

from dataclasses import replace

import pytest

import lapformer
from lapformer.data.labelled import open_labelled
from lapformer.model.segmenter import Segmenter
from lapformer.training.run_folder import Run
from lapformer.training.validation import Validation


@pytest.fixture(scope="module")
def data(run, phantoms):
    return open_labelled(phantoms, run.settings)


def test_each_case_is_predicted_once_and_scores_as_evaluate_scores_it(
    run, data, phantoms, tmp_path, monkeypatch
):
    segmented, segment = [], Segmenter.segment
    monkeypatch.setattr(
        Segmenter, "segment", lambda *a, **k: segmented.append(1) or segment(*a, **k)
    )
    copy = Run(tmp_path / "run")
    copy.folder.mkdir()
    copy.curves.write_bytes(run.curves.read_bytes())
    validation = Validation.of(lapformer.load(run), data)
    validation.write(copy, {})
    assert len(segmented) == len(data.split.val) > 0
    assert (copy.folder / "report.html").read_text().count("data:image/jpeg") == 3 * min(
        2, len(segmented)
    )

    lapformer.predict([case.images[0].location for case in data.split.val], run, tmp_path / "masks")
    assert lapformer.evaluate(tmp_path / "masks", phantoms).mean == validation.evaluation.mean


def test_structures_are_validated_as_structures(run, data, monkeypatch):
    first, second, *_ = data.labels.names
    structures = {"both": (first, second), "second": (second,)}
    plain = Validation.of(lapformer.load(run), data).evaluation.cases[0].counts
    labels = replace(data.labels, structures=structures)
    monkeypatch.setattr(type(data), "labels", property(lambda _: labels), raising=False)
    counts = Validation.of(lapformer.load(run), data).evaluation.cases[0].counts
    one, other = (plain[labels.names[i]] for i in (first, second))
    assert list(counts) == ["both", "second"] and counts["second"] == other
    assert counts["both"].truth == one.truth + other.truth
