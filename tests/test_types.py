"""What a user's type checker sees of the public names."""

import inspect
import re
import subprocess
import sys

import pytest

import lapformer


@pytest.mark.soak
def test_no_public_name_is_any(tmp_path):
    calls = {
        "lapformer.predict('a', 'b')": "Prediction",
        "lapformer.predict('a', 'b', 'c', report=True)": "Outcome",
        "lapformer.load('a').predict('b').volumes()": "Volume",
        "lapformer.evaluate('a', 'b')": "Evaluation",
    }
    shown = [*calls, *(f"lapformer.{name}" for name in lapformer.__all__)]
    lines = ["import lapformer", *(f"reveal_type({each})" for each in shown)]
    lines += [
        "lapformer.predict('a', 'b', 'c', reprot=True)",
        "lapformer.train('a', 'b', minuts=1)",
    ]
    (tmp_path / "user.py").write_text("\n".join(lines))
    options = ["--follow-imports=silent", "--ignore-missing-imports"]
    command = [sys.executable, "-m", "mypy", *options, tmp_path / "user.py"]
    output = subprocess.run(command, capture_output=True, text=True).stdout
    types = re.findall(r'Revealed type is "(.*)"', output)
    assert len(types) == len(shown) and "Any" not in types, output
    assert all(name in found for name, found in zip(calls.values(), types, strict=False))
    assert re.findall(r'Unexpected keyword argument "(\w+)"', output) == ["reprot", "minuts"]


def test_every_public_name_is_declared_to_type_checkers():
    source = inspect.getsource(lapformer)
    declared = source[source.index("if TYPE_CHECKING:") : source.index("else:")]
    for name in lapformer.__all__:
        assert re.search(rf"import .*\b{name}\b", declared) and getattr(lapformer, name)
