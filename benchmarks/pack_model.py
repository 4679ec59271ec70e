"""Store a model as a ready model: in float16, with its credit, and calibrated on its own data.

python benchmarks/pack_model.py RUN abdomen-ct SYNAPSE
"""

import argparse
from pathlib import Path

from lapformer.data.labelled import open_labelled
from lapformer.data.options import DataOptions
from lapformer.model.onnx_graph import weightless_graph
from lapformer.model.store import READY_MODELS, Model, open_model
from lapformer.training.calibration import calibrate
from lapformer.training.provenance import trained_on

TERMS = "for research, and outside the code's licence"
OPTIONS = {
    "abdomen-ct": DataOptions(preset="synapse", classes=("all",)),
    "skin-lesion": DataOptions(),
}
CREDITS = {
    "abdomen-ct": "trained on Multi-Atlas Labeling Beyond the Cranial Vault (Landman et al., 2015)",
    "skin-lesion": "trained on the ISIC 2017 challenge's photos (Codella et al.)",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("name", choices=OPTIONS)
    parser.add_argument("data", type=Path, help="that the model was trained on")
    given = parser.parse_args()
    model, data = open_model(given.model), open_labelled(given.data, OPTIONS[given.name])
    facts = {"credit": CREDITS[given.name], "terms": TERMS, "trained_on": trained_on(data, None)}
    spec = model.spec.but(provenance=model.spec.provenance | facts)
    weights = {key: weight.astype("float16") for key, weight in model.weights.items()}
    graph = weightless_graph(spec.architecture)
    spec = calibrate(Model(spec, weights, graph), data)
    Model(spec, weights, graph).save(READY_MODELS / given.name)
    print(f"Calibrated on {len(data.split.train)} training and {len(data.split.val)} other cases.")


if __name__ == "__main__":
    main()
