"""The pages, opened from disk in headless Chromium."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from lapformer.labels import Labels
from lapformer.report.rendering import class_colours
from lapformer.report.review import ReviewWriter
from lapformer.report.run_page import Examples, draw_curves, write_run_page
from lapformer.scoring.results import Results
from lapformer.scoring.scorer import score_case

HOSTILE = "</script><img src=x onerror=alert(1)>{{7*7}}\"'("
CLASSES = {1: "liver", 2: HOSTILE}


def test_a_volume_opens_on_its_worst_slice_and_follows_the_keys(reader, scan, tmp_path):
    writer = ReviewWriter(tmp_path, "CT", CLASSES)
    writer.add("a", *scan, scores=score_case("a", *scan[1:], CLASSES))
    assert reader.open(writer.finish()).caption == "Axial 5 / 12, Truth"
    assert reader.press("ArrowUp", "ArrowUp", "t").caption == "Axial 7 / 12, Prediction"
    assert reader.press("PageUp", "t", "t").caption == "Axial 12 / 12, Both"
    assert reader.press("w").caption.startswith("Axial 5 / 12")
    liver = reader.texts("#classes tbody tr:first-child td")
    assert liver == ["liver", "1.000", "0.0", "2.00", "2.00"]  # 200 voxels of 10 µL


def test_every_plane_has_true_proportions_and_sides(reader, scan, tmp_path):
    writer, colour = ReviewWriter(tmp_path, "CT", CLASSES), class_colours(CLASSES)[1]
    writer.add("a", *scan[:2])
    reader.open(writer.finish()).press("c", *"]" * 6)
    pane = reader.page.locator("canvas").first.bounding_box()
    # Class 1 measures 10 × 10 × 20 mm, and is right, front and top: upper left in every plane.
    for key, plane, aspect in (("1", "Axial", 1), ("2", "Coronal", 2), ("3", "Sagittal", 2)):
        left, top, right, bottom = reader.press(key).box_of(colour)
        assert reader.caption.startswith(plane)
        assert right < pane["x"] + pane["width"] / 2 and bottom < pane["y"] + pane["height"] / 2
        assert (bottom - top) / (right - left) == pytest.approx(aspect, rel=0.05)
    assert reader.click("#classes input").box_of(colour) is None


def test_structures_are_drawn_and_measured_as_unions(reader, scan, tmp_path):
    labels = Labels.of_regions({"core": [2], "whole": [1, 2]})
    writer = ReviewWriter(tmp_path, "Tumour", labels)
    writer.add("a", scan[0], replace(scan[2], structures=labels.structures), cut=["whole"])
    reader.open(writer.finish(), "#case=a&slice=8").press(*"]" * 6)
    assert reader.texts("#classes td:last-child") == ["2.24", "≥4.24"]
    core, whole = class_colours({1: "core", 2: "whole"}).values()
    core_box = reader.box_of(core)
    assert core_box[0] > reader.box_of(whole)[0] + 100
    assert reader.click("#classes input").box_of(whole)[2] == pytest.approx(core_box[2], abs=2)


def test_600_photos_list_the_doubtful_first_and_load_one_at_a_time(reader, photo, tmp_path):
    writer = ReviewWriter(tmp_path, "Skin", {1: "lesion"})
    entry = writer.add("photo 0", *photo[:2], confidence=1)
    for number in range(1, 600):
        writer.add_entry(entry | {"name": f"photo {number}", "confidence": 1 - number / 1000})
    assert not writer.add_entry(entry | {"key": "gone"})
    loaded = []
    reader.page.on("request", lambda request: loaded.append(request.url.endswith(".js")))
    assert len(reader.open(writer.finish()).listed) == 600 and sum(loaded) == 1
    assert reader.box_of("#c80000")
    assert reader.press("j", "j", "ArrowLeft").text("#name") == "photo 598"
    assert reader.click("#cases th button").listed[9:11] == ["photo 9", "photo 10"]


def test_hostile_names_stay_text(reader, scan, tmp_path):
    writer = ReviewWriter(tmp_path, HOSTILE, CLASSES)
    scores = score_case(HOSTILE, *scan[1:], CLASSES)
    writer.add("../" + HOSTILE, None, *scan[1:], scores, warnings=[HOSTILE], notes=[HOSTILE])
    writer.add_failure(HOSTILE, "Truncated: " + HOSTILE)
    reader.open(writer.finish(caveats=[HOSTILE]))
    assert reader.listed == ["Failed: " + HOSTILE, "../" + HOSTILE]
    assert reader.text("#message") == "Truncated: " + HOSTILE
    reader.press("j")
    shown = ("h1", "#warnings", "#notes", "#caveats", "#classes tbody tr:last-child button")
    assert [reader.text(selector) for selector in shown] == [HOSTILE] * 5
    assert reader.page.locator("img").count() == 0


def test_a_page_moved_from_its_files_says_so(reader, photo, tmp_path):
    writer = ReviewWriter(tmp_path, "Skin", {1: "lesion"})
    writer.add("a", *photo)
    path = writer.finish()
    shutil.rmtree(tmp_path / "report_files")
    assert "report_files beside" in reader.open(path).text("#message")


def test_writing_again_leaves_no_scan_of_the_earlier_page(photo, scan, tmp_path):
    for case in (photo, scan):
        writer = ReviewWriter(tmp_path, "Again", CLASSES)
        writer.add("a", *case)
        writer.finish()
    assert len(list((tmp_path / "report_files").iterdir())) == 1


def test_a_runs_page_shows_plan_curves_scores_and_cases(reader, scan, tmp_path):
    image, predicted, truth = scan
    (tmp_path / "curves.csv").write_text("step,seconds,loss,learning_rate\n1,1,2,.1\n2,3,1,0\n")
    draw_curves(tmp_path / "curves.csv", tmp_path / "curves.png")
    empty = replace(truth, array=np.zeros_like(truth.array))
    examples, cases = Examples(CLASSES, each=1), []
    for name, mask in (("middling", predicted), ("flawed", empty), (HOSTILE, truth)):
        cases.append(score_case(name, mask, truth, CLASSES))
        examples.offer(cases[-1], image, mask, truth)
    path = write_run_page(tmp_path, {"Data": HOSTILE}, Results(cases, CLASSES), examples)
    reader.page.goto(path.as_uri())
    assert reader.text("dd") == HOSTILE
    assert reader.texts("tbody td:first-child") == ["liver", HOSTILE, "Mean"]
    assert reader.text("section:has-text('Best validation') h3").startswith(HOSTILE)
    assert reader.text("section:has-text('Worst validation') h3").startswith("flawed")
    assert reader.page.evaluate("[...document.images].filter(i => i.naturalWidth).length") == 7


def test_a_run_without_validation_still_has_a_page(tmp_path):
    page = write_run_page(tmp_path, {}, None, Examples(CLASSES, each=1))
    assert "No case was held back" in page.read_text()
