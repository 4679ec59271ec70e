"""Fine-tuning against training from scratch, on three labelled volumes and at equal steps.

    python benchmarks/fine_tuning.py HIPPOCAMPUS MODEL

MODEL should have the default architecture, which the runs from scratch get.
"""

import argparse
import tempfile
from pathlib import Path

import lapformer
from lapformer.data.layouts import find_dataset
from lapformer.files import write_csv

TRAINING, VALIDATION, STEPS = 3, 10, 100


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("model")
    given = parser.parse_args()
    cases = find_dataset(given.data.resolve()).cases
    for seed in range(2):
        splits = {"train": cases[seed * TRAINING :][:TRAINING], "val": cases[-VALIDATION:]}
        rows = [(c.images[0].paths[0], c.mask.paths[0], s) for s in splits for c in splits[s]]
        with tempfile.TemporaryDirectory() as scratch:
            manifest = Path(scratch) / "cases.csv"
            write_csv(manifest, ("image", "mask", "split"), rows)
            for start in (None, given.model):
                settings = {"steps": STEPS, "batch_size": 12, "seed": seed, "from_model": start}
                out = Path(scratch) / str(bool(start))
                run = lapformer.train(manifest, out, size="small", **settings)
                dice = run.result["validation"]["mean"]["dice"]
                print(f"Draw {seed}, from {start or 'scratch'}: Dice {dice:.3f}", flush=True)


if __name__ == "__main__":
    main()
