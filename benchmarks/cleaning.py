"""What do the candidate cleaning rules, and keeping the largest part, gain on a run's validation?

python benchmarks/cleaning.py DATA RUN
"""

import argparse
from pathlib import Path

import numpy as np

from lapformer.data.labelled import open_labelled
from lapformer.model.segmenter import Segmenter
from lapformer.model.store import Model, open_model
from lapformer.training.calibration import rules_for
from lapformer.training.run_folder import Run


def mean_dice(predicted, truth):
    """Over the classes that the case has."""
    pairs = ((predicted == i, truth == i) for i in np.unique(truth[truth > 0]))
    return np.mean([2 * np.sum(ours & true) / (ours.sum() + true.sum()) for ours, true in pairs])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("run", type=Path)
    given = parser.parse_args()
    run, model = Run(given.run), open_model(given.run)
    data = open_labelled(given.data, run.settings, splits=run.plan.cases)
    spec = model.spec.but(cleaning=rules_for(model.spec, data))
    segmenter = Segmenter([Model(spec, model.weights, model.graph)])
    ways = {"none": {"clean": False}, "candidate rules": {}, "largest part": {"largest_part": True}}
    scores = {name: [] for name in ways}
    for case in data.split.val:
        image, truth = data.load(case)
        true_ids = spec.labels.decode(spec.labels.encode(truth.array))
        for name, options in ways.items():
            if true_ids.any():
                scores[name].append(mean_dice(segmenter.predict(image, **options).array, true_ids))
    for name, each in scores.items():
        print(f"{name}: {100 * np.mean(each):.2f} over {len(each)} cases")


if __name__ == "__main__":
    main()
