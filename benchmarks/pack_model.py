"""Store a run's model as a ready model, with its weights in float16.

python benchmarks/pack_model.py RUN NAME
"""

import sys

from lapformer.model.onnx_graph import weightless_graph
from lapformer.model.store import READY_MODELS, Model, open_model

if __name__ == "__main__":
    run, name = sys.argv[1:]
    model = open_model(run)
    weights = {key: weight.astype("float16") for key, weight in model.weights.items()}
    Model(model.spec, weights, weightless_graph(model.spec)).save(READY_MODELS / name)
