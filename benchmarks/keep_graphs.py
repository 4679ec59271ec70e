"""Make the ONNX graphs that the package keeps. Run this after any change to what `nn/` computes.

python benchmarks/keep_graphs.py
"""

import lzma
import runpy
from pathlib import Path

from lapformer.model.conversion import convert
from lapformer.model.onnx_graph import KEPT_IN, PLACEHOLDERS, kept_name
from lapformer.nn.architecture import Architecture

TESTS = Path(__file__).parents[1] / "tests"


def keep(designs, folder):
    folder.mkdir(exist_ok=True)
    for stale in folder.glob("*.xz"):
        stale.unlink()
    for title, design in designs.items():
        architecture = Architecture(**design, **PLACEHOLDERS)
        (folder / kept_name(architecture)).write_bytes(lzma.compress(convert(architecture)))
        print(title, flush=True)


if __name__ == "__main__":
    designs = runpy.run_path(str(TESTS / "designs.py"))
    keep(designs["TESTS_DESIGNS"], designs["TESTS_GRAPHS"])
    keep(designs["KEPT_DESIGNS"], KEPT_IN[0])
