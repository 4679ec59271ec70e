import re
import shutil
import subprocess

import numpy as np
import pytest
from markdown_it import MarkdownIt

from lapformer.data.presets import PROTOCOLS
from lapformer.io.image import Geometry, Mask
from lapformer.report.comparison import Comparison
from lapformer.report.evaluation import Evaluation
from lapformer.report.tables import Table
from lapformer.scoring.scorer import score_case


def test_text_is_aligned_and_holds_no_control_character():
    table = Table(["Class", "Dice"], [["a\x1b[2J\nb", "0.5"]], ["Note."])
    assert table.text().splitlines() == [
        "Class    Dice",
        "-------  ----",
        "a [2J b   0.5",
        "",
        "Note.",
    ]


def test_markdown_renders_names_as_they_are():
    table = Table(["Class", "Dice"], [["<b>*a*|[b](c)", "1"]])
    html = MarkdownIt().enable("table").render(table.markdown())
    assert ">&lt;b&gt;*a*|[b](c)</td>" in html


def test_latex_holds_no_command_of_the_users():
    latex = Table(["Class", "Dice"], [[r"[\input{x} & #1", "1"]], ["a\n\\b"]).latex()
    assert r"{[}\textbackslash{}input\{x\} \& \#1 & 1 \\" in latex
    assert "\na \\textbackslash{}b\n" in latex


def test_html_holds_no_tag_of_the_users():
    assert "<b>" not in Table(["<b>"], [["<b>"]], ["<b>"]).html()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex and booktabs")
def test_the_saved_latex_compiles_and_fits_one_of_two_columns(tmp_path):
    classes = {1: "sternocleidomastoideus_left & 50% Ösophagus #2", 2: "portal and splenic veins"}
    grid, rng = Geometry((6, 6, 2), np.diag([90.0, 90, 90, 1])), np.random.default_rng(0)
    masks = [Mask(rng.integers(3, size=grid.shape, dtype=np.uint8), grid) for _ in range(6)]
    masks[1].array[masks[1].array == 1] = 0  # a miss, for distances of three digits

    def evaluation(protocol, truth):
        cases = [score_case(f"case_{n}", m, truth, classes, protocol) for n, m in enumerate(masks)]
        return Evaluation(cases, classes, protocol, ("a", "b"), (), ("tumour_core",))

    for protocol in PROTOCOLS:
        evaluation(protocol, masks[0]).save(tmp_path / protocol)
    sides = [evaluation("standard", truth) for truth in masks[2:4]]
    Comparison(*sides, ("runs/a_long_name_for_a_folder/predictions", "~b")).save(tmp_path)
    files = [*(f"{protocol}/scores.tex" for protocol in PROTOCOLS), "comparison.tex"]
    (tmp_path / "paper.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{booktabs}\begin{document}"
        + "".join(r"\begin{table}\input{" + file + r"}\end{table}" for file in files)
        + r"\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert done.returncode == 0 and "Overfull" not in done.stdout, done.stdout
    for file in files:
        latex = (tmp_path / file).read_text()
        assert r"$\pm$" in latex and "2 cases had no prediction" in latex and "tumour" in latex
        assert not re.search(r"^%", latex, re.M)  # a comment is not shown

    dice = evaluation("standard", masks[0]).values("dice")[:, 1]
    spread = rf"veins & {dice.mean():.3f} $\pm$ {dice.std(ddof=1):.3f} &"
    assert spread in (tmp_path / files[0]).read_text()
