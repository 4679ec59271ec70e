import sys

from lapformer.model.store import open_model
from lapformer.report.model_card import methods_paragraph, write_model_card
from lapformer.scoring.results import Results
from lapformer.scoring.scorer import score_case

CLASSES = {1: "liver", 2: "<b>spleen"}
FACTS = {
    "training_cases": 40,
    "training_patients": 20,
    "validation_cases": 2,
    "validation_patients": 1,
    "test_cases": 0,
    "parameters": 1234567,
    "steps": 2500,
    "batch_size": 6,
    "seed": 0,
    "seconds": 300,
    "hardware": "2 cores of a test CPU",
    "date": "2026-01-02",
    "parent": {"name": "an encoder", "credit": "Its authors", "terms": "Apache-2.0"},
}


def spec_with(facts):
    return open_model("abdomen-ct").spec.but(classes=CLASSES, provenance=facts)


def test_the_card_states_what_was_recorded_and_names_no_case(scan, tmp_path):
    cases = [score_case("Jane_Doe", mask, scan[2], CLASSES) for mask in scan[1:]]
    results = Results(cases, CLASSES, without_prediction=("John_Doe",))
    write_model_card(tmp_path, spec_with(FACTS), results, tmp_path / "methods.md")
    card, methods = ((tmp_path / name).read_text() for name in ("README.md", "methods.md"))
    stated = (
        "on 40 cases from 20 patients, and validated it on 2 cases from 1 patient",
        "1,234,567 parameters",
        "from the weights of an encoder (Its authors)",
        "for 2,500 steps of 6 crops (seed 0)",
        "took 5.0 minutes on 2 cores of a test CPU on 2026-01-02",
        "Dice was 0.981 ± 0.027",  # the cases have (1 + 12/13) / 2 and 1
    )
    assert [fact for fact in stated if fact not in methods] == []
    assert methods.strip() in card and "Terms: Apache-2.0" in card
    assert not any(word in card for word in ("Doe", "<b>", "test split", "interval of"))


def test_what_was_not_recorded_is_not_claimed():
    paragraph = methods_paragraph(spec_with({}), None)
    assert "no validation score" in paragraph
    assert not any(word in paragraph for word in ("None", "{", "random", "steps", "  ", " ."))


def test_augmentation_and_the_network_are_told_as_they_were():
    facts = FACTS | {"recipe": "fast", "augmentation": "noise", "symmetry": "left-right"}
    spec = spec_with(facts)
    assert "Augmentation was noise, with left-right flips." in methods_paragraph(spec, None)
    plain = methods_paragraph(spec_with(facts | {"augmentation_strength": 0}), None)
    assert "no augmentation" in plain and "noise" not in plain
    design = spec.architecture.but(variant="no-bridge", backbone="convnext-atto")
    paragraph = methods_paragraph(spec.but(architecture=design), None)
    assert "ConvNeXt-atto" in paragraph and "no bridge" in paragraph


def test_a_run_tells_what_happened_and_its_model_names_no_case_and_no_path(run, phantoms):
    methods = (run.folder / "methods.md").read_text()
    sides = [use.partition(":")[0] for use in run.plan.cases.values()]
    stated = (
        f"on {sides.count('train')} cases, and validated it on {sides.count('val')} case",
        "taken to be of a different patient",
        "from random weights",
        "for 400 steps of 8 crops",
        "peak learning rate 0.015",
        "flips and free rotation",
        f"Dice was {run.result['validation']['mean']['dice']:.3f}",
    )
    assert [fact for fact in stated if fact not in methods] == []
    files = list(run.model.iterdir())
    assert methods.strip() in (run.model / "README.md").read_text()
    for private in (*run.plan.cases, phantoms.name, str(run.folder.parent), sys.prefix):
        assert not [file.name for file in files if private.encode() in file.read_bytes()], private
