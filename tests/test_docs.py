"""The manual's examples, run on phantoms.

`python` and `sh` blocks are executed, with training cut short. Commands with a placeholder in
capitals need data that is not ours, so they are only parsed.
"""

import csv
import gzip
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import TINY, write_photos
from scipy import ndimage

import lapformer
from lapformer.api import cross_validate as cross_validation
from lapformer.api import train as verb
from lapformer.cli import application, main
from lapformer.data.labelled import open_labelled
from lapformer.data.options import DataOptions
from lapformer.outputs.record import read_record
from lapformer.training.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("src/**/*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"


def short_name(page):
    return f"{page.parent.name}/{page.name}"


@pytest.fixture
def desk(run, phantoms, scan, tmp_path, monkeypatch):
    """A folder with the files that the manual speaks of."""
    monkeypatch.chdir(tmp_path)
    for name in ("data/images", "scans"):
        shutil.copytree(phantoms / "images", name)
    for name in ("data/labels", "predictions"):
        shutil.copytree(phantoms / "masks", name)
    shutil.copytree(run, "my-run")
    shutil.copy(scan, "scan.nii.gz")
    shutil.copy(write_photos(tmp_path / "photos", 1) / "images" / "photo0.png", "photo.png")
    resolve = verb.resolve_settings

    def briefly(target, config, given):
        settings = resolve(target, config, given)
        if target.folder.name == "my-run":
            return run.settings
        smaller = {"batch_size": 2} if settings.from_model else TINY
        return Settings(**settings.model_dump() | smaller | {"minutes": None, "steps": 2})

    for module in (verb, cross_validation):
        monkeypatch.setattr(module, "resolve_settings", briefly)


def blocks_of(text):
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S)


def follow(blocks):
    for language, block in blocks:
        if language == "python":
            exec(block, {})
        elif language == "toml":
            Path("settings.toml").write_text(block)
        elif language == "sh":
            for line in re.findall(r"^lapformer (.*)", block.replace("\\\n", " "), re.M):
                words = shlex.split(line, comments=True)
                if re.search(r"\b[A-Z]{3,}", " ".join(words)):
                    application().parse_args(words, exit_on_error=False)
                else:
                    assert main(words) == 0, line


@pytest.mark.parametrize("page", [page for page in PAGES if page != TUTORIAL], ids=short_name)
def test_examples(page, desk, phantoms):
    if page.name != "README.md":
        shutil.copy(phantoms / "masks" / "synthetic_00.nii.gz", "mask.nii.gz")
    follow(blocks_of(page.read_text()))


def save_as_slicer_does(mask, path):
    """Cropped to its extent, in LPS, with the segments numbered in an order of their own."""
    (box,) = ndimage.find_objects(np.uint8(mask.array > 0))
    lps = np.diag([-1, -1, 1]) @ mask.geometry.affine[:3]
    vectors = [*lps[:, :3].T, lps @ [*(side.start for side in box), 1]]
    *directions, origin = ("({},{},{})".format(*vector) for vector in vectors)
    values = np.array([0, 3, 1, 2], np.uint8)
    array = values[mask.array[box]]
    lines = [
        *("NRRD0004", "type: unsigned char", "dimension: 3", "space: left-posterior-superior"),
        "sizes: {} {} {}".format(*array.shape),
        f"space directions: {' '.join(directions)}",
        *("kinds: domain domain domain", "encoding: gzip", f"space origin: {origin}"),
        "Segmentation_MasterRepresentation:=Binary labelmap",
        "Segmentation_ReferenceImageExtentOffset:={} {} {}".format(*(side.start for side in box)),
    ]
    for segment, class_id in enumerate(sorted(mask.names, key=values.__getitem__)):
        fields = {"ID": f"Segment_{segment + 1}", "Name": mask.names[class_id], "Layer": 0}
        fields |= {"LabelValue": values[class_id], "Color": "0.5 0.7 0.5"}
        lines += [f"Segment{segment}_{key}:={value}" for key, value in fields.items()]
    path.write_bytes("\n".join([*lines, "", ""]).encode() + gzip.compress(array.tobytes("F")))


def test_the_tutorial(desk):
    until_correcting, rest = TUTORIAL.read_text().split("## 4. Correct")
    follow(blocks_of(until_correcting))
    listed = [
        row["case"] for row in csv.DictReader(Path("drafts-1/next.csv").read_text().split("\n"))
    ]
    for name in listed:
        truth = lapformer.read_mask(f"phantoms/masks/{name}.nii.gz")
        save_as_slicer_does(truth, Path(f"study/labels/{name}.seg.nrrd"))
    accepted = min(set(read_record(Path("drafts-1"))) - set(listed))
    Path("drafts-1/review.csv").write_text(f"case,decision,note\n{accepted},accept,\n")
    follow(blocks_of(rest))

    first, second = (lapformer.load(f"round-{number}").spec for number in (1, 2))
    assert second.classes == first.classes == {1: "smooth", 2: "striped", 3: "speckled"}
    assert (first.provenance["training_cases"], len(listed)) == (3, 3)
    assert second.provenance["parent"] and Path("round-2/methods.md").exists()
    assert len(read_record(Path("drafts-2"))) == 12 - 3 - 3 - 1
    data = open_labelled(Path("study"), DataOptions())
    for case in data.dataset.cases:
        if case.name in listed:
            truth = lapformer.read_mask(f"phantoms/masks/{case.name}.nii.gz")
            assert np.array_equal(data.load(case)[1].array, truth.array)


@pytest.mark.parametrize("page", PAGES, ids=short_name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]


def test_every_public_name_is_documented():
    manual = (ROOT / "docs" / "python.md").read_text()
    assert all(getattr(lapformer, name) and name in manual for name in lapformer.__all__)
