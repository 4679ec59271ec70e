"""The designs whose ONNX graphs are kept: by the package, and by the tests."""

from pathlib import Path

from lapformer.nn.architecture import SIZES

ENCODER = {"backbone": "convnext-atto"}
KEPT_DESIGNS = {
    "small": SIZES["small"],
    "small, pretrained": SIZES["small"] | ENCODER,
    **{
        variant: SIZES["small"] | {"variant": variant}
        for variant in ("no-bridge", "effformer", "standard")
    },
    "base": SIZES["base"],
    "base, pretrained": SIZES["base"] | ENCODER,
    "paper": SIZES["paper"],
    "released": SIZES["paper"] | {"mixed_shortcut": True},
    "released, four levels": SIZES["paper"] | {"mixed_shortcut": True, "pyramid_levels": 4},
}
TESTS_GRAPHS = Path(__file__).parent / "fixtures" / "graphs"
TINY_DESIGN = {
    "widths": (8, 16, 16, 16),
    "depths": (0, 0, 1, 1),
    "convolutions": (1, 0, 0, 0),
    "detail_width": 8,
}
TESTS_DESIGNS = {
    "tiny": TINY_DESIGN,
    "that of the saved formats": {
        "widths": (4, 8, 8, 8),
        "depths": (0, 0, 0, 1),
        "convolutions": (1, 0, 0, 0),
        "detail_width": 4,
    },
}
