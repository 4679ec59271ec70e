from markdown_it import MarkdownIt

from lapformer.report.tables import Table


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
    assert latex.startswith("% a \\b\n\\begin{tabular}{lr}")
