"""The manual's examples, run on phantoms.

`python` and `sh` blocks are executed, with training cut short. Commands with a placeholder in
capitals need data that is not ours, so they are only parsed.
"""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from helpers import TINY, write_photos

import lapformer
from lapformer.api import cross_validate as cross_validation
from lapformer.api import train as verb
from lapformer.cli import application, main
from lapformer.training.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("src/**/*.md"))]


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
        return Settings(**settings.model_dump() | TINY | {"minutes": None, "steps": 2})

    for module in (verb, cross_validation):
        monkeypatch.setattr(module, "resolve_settings", briefly)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_examples(page, desk, phantoms):
    if page.name != "README.md":
        shutil.copy(phantoms / "masks" / "synthetic_00.nii.gz", "mask.nii.gz")
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S):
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.name}")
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
