"""Working in the review page, on a laptop and on a tablet held both ways."""

import csv
from dataclasses import replace

import numpy as np
import pytest

from lapformer.data.presets import SYNAPSE_CLASSES
from lapformer.io.image import Geometry, Image, Mask
from lapformer.report.rendering import WRONG_CLASS_COLOUR, class_colours
from lapformer.report.review import ReviewWriter
from lapformer.scoring.scorer import score_case

SPLEEN, GALLBLADDER, LIVER, STOMACH = 1, 4, 6, 7
LIVER_COLOUR = class_colours(SYNAPSE_CLASSES)[LIVER]
LEAST_SURE_COLOUR = "#fffb20"
OPAQUE = "]" * 6


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Forty good cases, and one of each kind of trouble. The page counts slices from 1."""
    folder = tmp_path_factory.mktemp("review")
    grid = Geometry((40, 40, 12), np.diag([2.0, 2.0, 5.0, 1.0]))
    image = Image(np.full((1, *grid.shape), 75, np.int16), grid, "CT")
    ids = np.zeros(grid.shape, np.uint8)
    ids[23:27, 23:27, 2:10] = LIVER
    ids[5:11, 5:11, 3] = STOMACH
    ids[5:11, 20:30, 3] = SPLEEN
    ids[30:32, 5:7, 10] = GALLBLADDER
    truth = Mask(ids, grid)
    writer = ReviewWriter(folder, "Abdomen", SYNAPSE_CLASSES)

    def add(name, predicted, **more):
        mask = replace(truth, array=predicted.astype(np.uint8))
        scores = score_case(name, mask, truth, SYNAPSE_CLASSES)
        return writer.add(name, image, mask, truth, scores, **more)

    def damage(name, predicted, change):
        key = writer.add(name, None, Mask(predicted, grid))["key"]
        file = folder / "report_files" / f"case-{key}.js"
        file.write_text(change(file.read_text()))

    entry = add("case_00", ids, trained_on=True)
    for number in range(1, 40):
        writer.add_entry(entry | {"name": f"case_{number:02}", "trainedOn": False})
    add("confused", np.where(ids == STOMACH, SPLEEN, ids))
    missed = np.where(ids == GALLBLADDER, 0, ids)
    missed[23:27, 23:27, 8] = 0  # more wrong voxels than the gallbladder has
    add("missed", missed)
    add("=warned, twice", ids, warnings=["the scan is odd", "the gallbladder is unusually small"])
    doubt = np.zeros(grid.shape, np.uint8)
    doubt[21:29, 21:29, 6] = 200
    writer.add("unsure", image, truth, uncertainty=doubt)
    damage("cut", ids, lambda text: text[:200])
    damage("garbled", missed, lambda text: text.replace('"predicted": "', '"predicted": "xxxx'))
    return writer.finish()


@pytest.fixture(params=[(1280, 720), (1024, 768), (768, 1024)], ids=str)
def visit(request, reader, report):
    return lambda address="": reader.open(report, address, request.param)


def middle(box):
    return np.array([box[0] + box[2], box[1] + box[3]]) / 2


def width(box):
    return box[2] - box[0]


def is_in_view(reader, selector):
    """Whether the element's middle is what one would hit on the screen."""
    return reader.page.locator(selector).first.evaluate(
        """node => {
          const { x, y, width, height } = node.getBoundingClientRect();
          return node.contains(document.elementFromPoint(x + width / 2, y + height / 2));
        }"""
    )


def test_the_mouse_zooms_at_the_pointer_and_drags(visit):
    reader = visit("#case=case_01&slice=6").press(*OPAQUE)
    mouse, start = reader.page.mouse, reader.box_of(LIVER_COLOUR)
    corner = np.array(start[:2]) + 1.0
    mouse.dblclick(*corner)
    zoomed = reader.press().box_of(LIVER_COLOUR)
    assert width(zoomed) == pytest.approx(2 * width(start), rel=0.1)
    assert zoomed[:2] == pytest.approx(corner, abs=4)

    mouse.down()
    mouse.move(corner[0] + 25, corner[1] + 15, steps=2)
    mouse.up()
    dragged = reader.press().box_of(LIVER_COLOUR)
    assert middle(dragged) - middle(zoomed) == pytest.approx([25, 15], abs=2)
    assert reader.click("#zoom-fit").box_of(LIVER_COLOUR) == start

    mouse.move(*corner)
    reader.page.keyboard.down("Control")
    mouse.wheel(0, -200)
    reader.page.keyboard.up("Control")
    reader.page.wait_for_selector("#large.zoomed")
    assert reader.press().box_of(LIVER_COLOUR)[:2] == pytest.approx(corner, abs=4)
    mouse.move(0, 0)
    reader.click("#zoom-fit").click("#zoom-in")
    assert width(reader.box_of(LIVER_COLOUR)) > 1.3 * width(start)


def test_two_fingers_zoom(visit):
    reader = visit("#case=case_01&slice=6").press(*OPAQUE)
    start = reader.box_of(LIVER_COLOUR)
    (x, y), touch = middle(start), reader.page.context.new_cdp_session(reader.page)
    for kind, reach in (("touchStart", 20), ("touchMove", 30), ("touchMove", 40), ("touchEnd", 0)):
        fingers = [{"x": x + side * reach, "y": y} for side in (-1, 1) if reach]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    zoomed = reader.press().box_of(LIVER_COLOUR)
    assert width(zoomed) == pytest.approx(2 * width(start), rel=0.1)
    assert middle(zoomed) == pytest.approx([x, y], abs=4)


def test_the_filter_forgives_and_the_open_case_stays_in_view(visit):
    reader = visit()
    everything = reader.listed
    for typed in ("Case_38 ", "case_38.nii.gz", "scans/case_38_0000.nii.gz", "38.png"):
        reader.page.fill("#filter", typed)
        assert reader.listed == ["case_38"]
    assert reader.press("Enter").text("#name") == "case_38"
    reader.page.fill("#filter", "nothing")
    assert is_in_view(reader, "#unmatched")
    assert reader.press("Escape").listed == everything
    assert is_in_view(reader, "[aria-current]")
    for _ in ("ascending", "descending"):
        assert is_in_view(reader.click("#cases th button"), "[aria-current]")
    assert reader.text("#name") == "case_38"


def test_the_place_and_the_decisions_outlast_a_reload_and_are_saved(visit):
    reader = visit("#case=missed").press("y", "y", "n")
    reader.page.fill("#note", '=no "gall", bladder')
    reader.press("Enter").click("#cases tr:has-text('=warned')").click("#accept")
    caption = reader.press("2", "ArrowUp").caption
    address = f"#case=%3Dwarned%2C+twice&plane=coronal&slice={caption.split()[1]}"
    reader.page.wait_for_url(lambda url: url.endswith(address))
    reader.page.reload()
    assert (reader.press().text("#name"), reader.caption) == ("=warned, twice", caption)
    assert "1 accepted · 1 rejected" in reader.text("#overview")
    with reader.page.expect_download() as download:
        reader.click("#save")
    assert download.value.suggested_filename == "review.csv"
    assert list(csv.reader(download.value.path().read_text().splitlines())) == [
        ["case", "decision", "note"],
        ["missed", "reject", '\'=no "gall", bladder'],
        ["'=warned, twice", "accept", ""],
    ]


def test_nothing_is_cut_off_or_overprinted_and_the_classes_are_beside_the_picture(visit):
    reader = visit("#case=missed")
    overflowing = reader.page.evaluate(
        """[...document.querySelectorAll("html, header, aside, nav .scrolls, td, figcaption, #key")]
           .filter(node => node.scrollWidth > node.clientWidth).map(node => node.textContent)"""
    )
    assert not overflowing
    wanted = ("canvas", "figcaption", "#slice", "#zoom-in", "#accept", "#classes :text('liver')")
    assert [selector for selector in wanted if not is_in_view(reader, selector)] == []
    caption, pane = (reader.page.locator(s).first.bounding_box() for s in ("figcaption", "canvas"))
    assert caption["y"] + caption["height"] <= pane["y"] + 0.01 and pane["width"] > 220
    assert "case_00 trained on" in reader.listed


def test_failures_are_pointed_out_and_gone_to(visit):
    reader = visit("#case=missed")
    assert reader.caption.startswith("Axial 11 /")
    assert reader.text("#warnings") == "Missed: gallbladder."
    assert reader.texts("#classes .flagged td") == ["gallbladder", "0.000", "missed", "0", "0.080"]
    assert reader.text("[aria-current] td:nth-child(3)").endswith("*")
    assert reader.page.is_disabled("#classes button:has-text('pancreas')")
    assert reader.press("w").caption.startswith("Axial 9 /")
    assert reader.click("#warnings button").caption.startswith("Axial 11 /")
    assert reader.click("#cases tr:has-text('=warned')").caption.startswith("Axial 11 /")

    reader.click("[data-mode=both]")
    assert reader.click("#cases tr:has-text('case_01')").box_of(WRONG_CLASS_COLOUR) is None
    reader.click("#cases tr:has-text('confused')").press(*OPAQUE)
    assert reader.box_of(WRONG_CLASS_COLOUR) and "Wrong class" in reader.text("#key")


def test_the_name_under_the_pointer_follows_the_slice(visit):
    reader = visit("#case=case_01&slice=10").press(*OPAQUE)
    reader.page.mouse.move(*middle(reader.box_of(LIVER_COLOUR)))
    assert reader.text("#readout") == "liver"
    assert reader.press("ArrowUp").text("#readout") == "background"
    reader.page.mouse.move(0, 0)
    assert reader.text("#readout") == ""


def test_uncertainty_has_a_key_lies_over_the_outlines_and_obeys_the_controls(visit):
    reader = visit("#case=unsure")
    assert reader.caption.startswith("Axial 7 /") and reader.box_of(LEAST_SURE_COLOUR) is None
    assert reader.click("#uncertainty").box_of(LEAST_SURE_COLOUR)
    assert "50% or less" in reader.text("#key")

    def outline_shows():
        drawn = "document.querySelector('canvas').toDataURL()"
        return reader.page.evaluate(drawn) != reader.click("#outline").page.evaluate(drawn)

    assert not outline_shows()  # on this slice it lies wholly under the doubt
    assert reader.press("[").box_of(LEAST_SURE_COLOUR) is None
    reader.press("ArrowUp")
    assert outline_shows()


def test_a_damaged_case_file_is_named_and_costs_no_other_case(visit):
    reader = visit()
    for name in ("cut", "garbled"):
        message = reader.click(f"#cases tr:has-text('{name}')").text("#message")
        assert message.endswith(".js is damaged. Copy it again, or write the page anew.")
    assert reader.click("#cases tr:has-text('case_01')").caption.startswith("Axial")
