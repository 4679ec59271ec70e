"""Is a fast path as right as float32 on the CPU? It must agree on 99.9% of voxels, and move the
mean Dice by less than 0.001.

    python benchmarks/agreement.py MODEL TRUTH SCAN... --device cuda --precision bf16
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import lapformer


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n\n")[0])
    parser.add_argument("model")
    parser.add_argument("truth", type=Path)
    parser.add_argument("scans", type=Path, nargs="+")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="bf16")
    given = parser.parse_args()

    masks, dice = [], []
    with tempfile.TemporaryDirectory() as scratch:
        for device, precision in (("cpu", "float32"), (given.device, given.precision)):
            out = Path(scratch) / str(len(masks))
            done = lapformer.predict(
                given.scans, given.model, out, device=device, precision=precision
            )
            masks.append([lapformer.read_mask(path).array for path in done.masks.values()])
            dice.append(lapformer.evaluate(out, given.truth).mean["dice"])
    same = min(np.mean(reference == fast) for reference, fast in zip(*masks, strict=True))
    print(f"Voxels that agree, in the worst scan: {same:.4%}. Dice {dice[0]:.5f} -> {dice[1]:.5f}.")


if __name__ == "__main__":
    main()
