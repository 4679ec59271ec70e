import shutil
import time

import numpy as np
import pytest
from PIL.ImageColor import getrgb

from lapformer.io.image import Geometry, Image, Mask


@pytest.fixture
def scan():
    """(image, predicted, truth) on a RAS grid of 40 × 40 × 60 mm.

    Class 1 lies at the patient's right, front and top, and class 2 at the left. The prediction's
    only error is to lose class 2 on the file's fifth slice.
    """
    grid = Geometry((40, 20, 12), np.diag([1.0, 2.0, 5.0, 1.0]))
    truth = np.zeros(grid.shape, np.uint8)
    truth[28:38, 13:18, 7:11] = 1
    truth[4:12, 4:8, 2:9] = 2
    predicted = truth.copy()
    predicted[..., 4] = 0
    hounsfield = np.full((1, *grid.shape), 75, np.int16)
    hounsfield[:, :2] = -1000
    return Image(hounsfield, grid), Mask(predicted, grid), Mask(truth, grid)


@pytest.fixture
def photo():
    """(image, predicted, truth): a red picture of 30 × 60 pixels."""
    grid = Geometry((30, 60))
    pixels = np.zeros((3, *grid.shape), np.uint8)
    pixels[0] = 200
    predicted, truth = np.zeros((2, *grid.shape), np.uint8)
    predicted[10:20, 30:50] = truth[10:20, 20:40] = 1
    return Image(pixels, grid), Mask(predicted, grid), Mask(truth, grid)


@pytest.fixture(scope="session")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        pytest.skip("needs chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=["--disable-gpu"])


class Reader:
    """Someone at a page. Any script error, dialog or request beyond the disk is a fault."""

    def __init__(self, page):
        self.page, self.faults = page, []
        page.set_default_timeout(15_000)
        page.on("pageerror", lambda error: self.faults.append(error))
        page.on("dialog", lambda dialog: (self.faults.append(dialog), dialog.dismiss()))
        page.on("request", lambda r: r.url.startswith("http") and self.faults.append(r.url))

    def open(self, path, address="", size=(1280, 720)):
        self.page.set_viewport_size(dict(zip(("width", "height"), size, strict=True)))
        # A new query makes it a new load, where a new address alone would not.
        self.page.goto(f"{path.as_uri()}?{time.monotonic_ns()}{address}")
        return self.press()

    def press(self, *keys):
        """Press these keys, and wait until the page has drawn what came of them."""
        for key in keys:
            self.page.keyboard.press(key)
        self.page.evaluate(
            """async () => {
              while (document.querySelector("main").ariaBusy !== "false") {
                await new Promise(requestAnimationFrame);
              }
            }"""
        )
        return self

    def click(self, selector):
        self.page.locator(selector).first.dispatch_event("click")
        return self.press()

    def text(self, selector):
        return self.page.text_content(selector)

    def texts(self, selector):
        return self.page.locator(selector).all_text_contents()

    @property
    def caption(self):
        return self.text("figcaption")

    @property
    def listed(self):
        return self.texts("#cases td:first-child")

    def box_of(self, colour):
        """(left, top, right, bottom) of a colour on the large pane, in the window; or None."""
        return self.page.evaluate(
            """([red, green, blue]) => {
              const canvas = document.querySelector("canvas"), { width, height } = canvas;
              const { data } = canvas.getContext("2d").getImageData(0, 0, width, height);
              const { left, top } = canvas.getBoundingClientRect(), { abs, min, max } = Math;
              let box = null;
              for (let i = 0; i < data.length; i += 4) {
                const gap = abs(data[i] - red) + abs(data[i + 1] - green) + abs(data[i + 2] - blue);
                if (gap > 12) continue;
                const x = left + i / 4 % width, y = top + Math.floor(i / 4 / width);
                box = box ? [min(box[0], x), box[1], max(box[2], x), y] : [x, y, x, y];
              }
              return box;
            }""",
            list(getrgb(colour)),
        )


@pytest.fixture(scope="session")
def _reader(browser):
    return Reader(browser.new_page(offline=True, has_touch=True))


@pytest.fixture
def reader(_reader):
    """One tab for all tests, since a new one costs as much as a test."""
    yield _reader
    _reader.page.mouse.move(0, 0)
    _reader.page.evaluate("location.protocol === 'file:' && localStorage.clear()")
    faults, _reader.faults[:] = list(_reader.faults), []
    assert not faults
