"""The pages, opened from disk in headless Chromium and driven as a reader would."""

import shutil

import numpy as np
import pytest
from PIL.ImageColor import getrgb

from lapformer.report.rendering import PALETTE
from lapformer.report.review import ReviewWriter
from lapformer.report.run_page import best_and_worst, draw_curves, write_run_page
from lapformer.scoring.results import Results
from lapformer.scoring.scorer import score_case

HOSTILE = "</script><img src=x onerror=alert(1)>{{7*7}}\"'"
CLASSES = {1: "liver", 2: HOSTILE}


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        pytest.skip("needs chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def page(browser):
    """A page on which any script error, dialog or request beyond the disk fails the test."""
    page, faults = browser.new_page(viewport={"width": 1400, "height": 850}, offline=True), []
    page.set_default_timeout(15_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or faults.append(r.url))
    yield page
    page.close()
    assert not faults


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
    page.wait_for_selector("main[aria-busy=false]")


def show(page, writer):
    page.goto(writer.finish().as_uri())
    press(page)


def label(page):
    return page.locator("canvas").first.get_attribute("aria-label")


def listed(page):
    return page.locator("#cases td:first-child").all_text_contents()


def box_of(page, colour):
    """(left, top, right, bottom) of a colour on the large pane, from its centre; or None."""
    return page.evaluate(
        """rgb => {
          const canvas = document.querySelector("canvas"), { width, height } = canvas;
          const { data } = canvas.getContext("2d").getImageData(0, 0, width, height);
          let box = null;
          for (let i = 0; i < width * height; i++) {
            if (rgb.some((value, c) => Math.abs(data[4 * i + c] - value) > 4)) continue;
            const x = i % width - width / 2, y = Math.floor(i / width) - height / 2;
            box = box ? [Math.min(box[0], x), box[1], Math.max(box[2], x), y] : [x, y, x, y];
          }
          return box;
        }""",
        list(getrgb(colour)),
    )


def test_a_volume_opens_on_its_worst_slice_and_follows_the_keys(page, scan, tmp_path):
    writer = ReviewWriter(tmp_path, "CT", CLASSES)
    writer.add("a", *scan, scores=score_case("a", *scan[1:], CLASSES))
    show(page, writer)
    assert label(page) == "Axial 5 / 12, Truth"
    press(page, "ArrowUp", "ArrowUp", "t")
    assert label(page) == "Axial 7 / 12, Prediction"
    press(page, "PageUp", "t", "t")
    assert label(page) == "Axial 12 / 12, Truth, Prediction"
    press(page, "w")
    assert label(page).startswith("Axial 5 / 12")
    liver = page.locator("#classes tbody tr").first.locator("td").all_text_contents()
    assert liver == ["liver", "1.000", "0.0", "2.00", "2.00"]  # 200 voxels of 10 µL


def test_every_plane_has_true_proportions_and_sides(page, scan, tmp_path):
    writer = ReviewWriter(tmp_path, "CT", CLASSES)
    writer.add("a", *scan[:2])
    show(page, writer)
    press(page, "c", *"]" * 6)
    # Class 1 measures 10 × 10 × 20 mm, and is right, front and top: upper left in every plane.
    for key, plane, aspect in (("1", "Axial", 1), ("2", "Coronal", 2), ("3", "Sagittal", 2)):
        press(page, key)
        left, top, right, bottom = box_of(page, PALETTE[0])
        assert label(page).startswith(plane) and right < 0 and bottom < 0
        assert (bottom - top) / (right - left) == pytest.approx(aspect, rel=0.05)
    page.locator("#classes input").first.uncheck()
    press(page)
    assert box_of(page, PALETTE[0]) is None


def test_uncertainty_leads_to_its_slice_and_can_be_shown(page, scan, tmp_path):
    doubt = np.zeros(scan[1].array.shape, np.uint8)
    doubt[:16, :10, 2] = 255
    writer = ReviewWriter(tmp_path, "CT", CLASSES)
    writer.add("a", *scan[:2], uncertainty=doubt)
    show(page, writer)
    assert label(page).startswith("Axial 3 / 12") and box_of(page, "#fffb20") is None
    press(page, "u")
    assert box_of(page, "#fffb20")


def test_600_photos_list_the_doubtful_first_and_load_one_at_a_time(page, photo, tmp_path):
    writer = ReviewWriter(tmp_path, "Skin", {1: "lesion"})
    for number in range(600):
        writer.add(f"photo {number}", *photo[:2], confidence=1 - number / 1000)
    loaded = []
    page.on("request", lambda request: loaded.append(request.url.endswith(".js")))
    show(page, writer)
    assert len(listed(page)) == 600 and sum(loaded) == 1
    assert box_of(page, "#c80000")
    press(page, "j", "j", "ArrowLeft")
    assert page.text_content("#name") == "photo 598"
    page.click("#cases th:first-child button")
    assert listed(page)[9:11] == ["photo 9", "photo 10"]
    press(page, "/", *"123", "Enter")
    assert listed(page) == [page.text_content("#name")] == ["photo 123"]


def test_hostile_names_stay_text(page, scan, tmp_path):
    writer = ReviewWriter(tmp_path, HOSTILE, CLASSES)
    scores = score_case(HOSTILE, *scan[1:], CLASSES)
    writer.add("../" + HOSTILE, None, *scan[1:], scores=scores, warnings=[HOSTILE])
    writer.add_failure(HOSTILE, "Truncated: " + HOSTILE)
    page.goto(writer.finish().as_uri())
    assert listed(page) == ["Failed: " + HOSTILE, "../" + HOSTILE]
    assert page.text_content("#message") == "Truncated: " + HOSTILE
    press(page, "j")
    shown = ("h1", "#warnings", "#classes tbody tr:last-child button")
    assert [page.text_content(selector) for selector in shown] == [HOSTILE] * 3
    assert page.locator("img").count() == 0


def test_a_page_moved_from_its_files_says_so(page, photo, tmp_path):
    writer = ReviewWriter(tmp_path, "Skin", {1: "lesion"})
    writer.add("a", *photo)
    path = writer.finish()
    shutil.rmtree(tmp_path / "report_files")
    page.goto(path.as_uri())
    assert "report_files beside" in page.wait_for_selector("text=cannot be shown").text_content()


def test_writing_again_leaves_no_scan_of_the_earlier_page(photo, scan, tmp_path):
    for case in (photo, scan):
        writer = ReviewWriter(tmp_path, "Again", CLASSES)
        writer.add("a", *case)
        writer.finish()
    assert len(list((tmp_path / "report_files").iterdir())) == 1


def test_a_runs_page_shows_plan_curves_scores_and_cases(page, scan, tmp_path):
    image, predicted, truth = scan
    (tmp_path / "curves.csv").write_text("step,seconds,loss,learning_rate\n1,1,2,.1\n2,3,1,0\n")
    draw_curves(tmp_path / "curves.csv", tmp_path / "curves.png")
    examples = [("flawed", image, predicted, truth), (HOSTILE, image, truth, truth)]
    results = Results([score_case(n, p, t, CLASSES) for n, _, p, t in examples], CLASSES)
    assert best_and_worst(results) == [HOSTILE, "flawed"]
    page.goto(write_run_page(tmp_path, {"Data": HOSTILE}, results, examples).as_uri())
    assert page.text_content("dd") == HOSTILE
    assert page.locator("tbody td:first-child").all_text_contents() == ["liver", HOSTILE, "Mean"]
    assert page.text_content("section:has-text('Worst validation') h3").startswith("flawed")
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 7


def test_a_run_without_validation_still_has_a_page(tmp_path):
    assert "No case was held back" in write_run_page(tmp_path, {}, None).read_text()
