"""Test the paper's claims: its three ablation rows at equal steps, and its spectral figure.

    python benchmarks/claims.py SYNAPSE --out DIR

Each variant is trained three times, with seed k on validation fold k of three, so every training
case is scored once and no test case is used. The network has the small size's widths and the
paper's layout: a transformer block in every stage and no extra convolutions, so that the variants
differ wherever the paper's do. Finished runs are reused.
"""

import argparse
import multiprocessing
import statistics
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import lapformer

ROWS = {
    "effformer": "EffFormer",
    "no-bridge": "Laplacian-Former without bridge",
    "full": "Laplacian-Former",
}
NETWORK = {"size": "small", "depths": (1, 1, 1, 1), "convolutions": (0, 0, 0, 0)}
SEEDS = range(3)


def trained(given, variant, seed):
    run = lapformer.train(
        given.data,
        given.out / f"{variant}-{seed}",
        preset="synapse",
        variant=variant,
        steps=given.steps,
        working_size=given.working_size,
        seed=seed,
        fold=seed,
        folds=len(SEEDS),
        batch_size=8,
        **NETWORK,
    )
    return run.result["validation"]


def spread(values):
    return f"{statistics.mean(values):.2f} ± {statistics.stdev(values):.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=1200)
    parser.add_argument("--working-size", type=int)
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    given = parser.parse_args()

    with ProcessPoolExecutor(given.jobs, multiprocessing.get_context("spawn")) as pool:
        jobs = {
            (variant, seed): pool.submit(trained, given, variant, seed)
            for seed in SEEDS
            for variant in ROWS
        }
        jobs["standard", 0] = pool.submit(trained, given, "standard", 0)  # for the spectra
        results = {key: job.result() for key, job in jobs.items()}

    print(
        "| Variant | Dice (%) | Against Laplacian-Former, paired | HD95 (mm) |\n|---|---|---|---|"
    )
    for variant, title in ROWS.items():
        dice, full = (
            [100 * results[v, s]["mean"]["dice"] for s in SEEDS] for v in (variant, "full")
        )
        gaps = spread([a - b for a, b in zip(dice, full, strict=True)]) if variant != "full" else ""
        hd95 = [results[variant, seed]["mean"]["hd95"] for seed in SEEDS]
        print(f"| {title} | {spread(dice)} | {gaps} | {spread(hd95)} |")

    case = results["full", 0]["cases"][0]["name"]
    models = [given.out / "full-0", given.out / "standard-0"]
    numbers = lapformer.explain(
        next(given.data.rglob(f"{case}.nii*")), models, given.out / "spectra"
    )
    for model, blocks in numbers["models"].items():
        shares = (f"{block['high_frequency_share']:.0%}" for block in blocks.values())
        print(f"High-frequency share by block, {Path(model).name}:", *shares)


if __name__ == "__main__":
    main()
