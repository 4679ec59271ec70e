import re
import shlex

import pytest

from lapformer.cli import application, main

VERBS = [name for name in application() if not name.startswith("-")]


@pytest.mark.parametrize("verb", VERBS)
def test_a_verbs_help_opens_with_an_example_and_a_few_options(verb, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    assert main([verb, "--help"]) == 0
    opening, first_panel, *_ = capsys.readouterr().out.split("╭")
    examples = re.findall(rf"^ lapformer ({verb} .*)", opening, re.M)
    assert examples
    for example in examples:
        application().parse_args(shlex.split(example), exit_on_error=False)
    options = re.findall(r"^│ [* ]{0,3}--\w", first_panel, re.M)
    assert "Most used" in first_panel and 0 < len(options) <= 7


def test_trains_first_options_are_its_budget_and_its_data(capsys):
    main(["train", "--help"])
    first_panel = capsys.readouterr().out.split("╭")[1]
    assert all(flag in first_panel for flag in ("--minutes", "--from", "--images", "--classes"))
