"""Do the cases that `predict` lists to correct next teach more than random ones?

    python benchmarks/labelling.py SUITE/heart OUT [--seeds 6] [--steps 80]

One round of the loop is simulated, with the true masks as corrections. A model is trained on a few
random cases and predicts a pool of others. Two more are then trained from it, each with as many
cases added: the listed ones, and random ones. All are scored on `val/`. Run again with more seeds,
it keeps the runs that OUT holds.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
from scipy import stats

import lapformer
from lapformer.io.source import split_suffix

CASES = {"first": 3, "added": 3, "pool": 60}
TRAINING = {"steps": 80, "batch_size": 6, "working_size": 96}


def by_name(folder):
    return {split_suffix(path)[0]: path for path in sorted(folder.iterdir())}


def lay_out(task, folder, labelled, unlabelled=()):
    for kind, names in (("images", [*labelled, *unlabelled]), ("masks", labelled)):
        files = by_name(task / "train" / kind)
        (folder / kind).mkdir(parents=True, exist_ok=True)
        for name in names:
            shutil.copy(files[name], folder / kind)
    return folder


def one_seed(given, seed):
    """The mean Dice before the round, after it with our cases, and after it with random ones."""
    task, out, rng = given.task, given.out / str(seed), np.random.default_rng(seed)
    names = rng.permutation(list(by_name(task / "train/images"))).tolist()
    first, pool = names[: given.first], names[given.first :][: given.pool]
    settings = {name: vars(given)[name] for name in TRAINING} | {"no_validation": True}

    def trained(name, labelled, unlabelled=(), **start):
        data = lay_out(task, out / name / "data", labelled, unlabelled)
        run = lapformer.train(data, out / name / "run", seed=seed, **settings, **start)
        lapformer.predict(task / "val/images", run, out / name / "masks")
        return run, data, lapformer.evaluate(out / name / "masks", task / "val/masks").mean["dice"]

    run, data, before = trained("first", first, pool)
    listed = lapformer.predict(data, run, out / "drafts", split="unlabelled", next=given.added).next
    added = {"listed": [each.case for each in listed], "random": pool[: given.added]}
    after = [trained(way, first + cases, from_model=run)[2] for way, cases in added.items()]
    return [before, *after]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("task", type=Path)
    parser.add_argument("out", type=Path)
    for name, default in ({"seeds": 6} | CASES | TRAINING).items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=int, default=default)
    given = parser.parse_args()
    scores = 100 * np.array([one_seed(given, seed) for seed in range(given.seeds)])
    print("| Seed | Before | Listed | Random |\n|---|---|---|---|")
    for name, row in [*enumerate(scores), ("Mean", scores.mean(axis=0))]:
        print(f"| {name} |", *(f"{score:.1f} |" for score in row))
    low, high = stats.ttest_rel(scores[:, 1], scores[:, 2]).confidence_interval()
    print(f"Listed less random: {(low + high) / 2:+.1f} (95% interval {low:+.1f} to {high:+.1f}).")


if __name__ == "__main__":
    main()
