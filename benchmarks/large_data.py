"""Preparation time and peak memory of training, on Synapse's training cases and on ten times them.

python benchmarks/large_data.py SYNAPSE
"""

import argparse
import tempfile
from pathlib import Path

import timing


def write_copies(synapse, folder, copies):
    """Each copy is brighter by 1 HU, so that none is taken for a duplicate of another."""
    import lapformer
    from lapformer.data.presets import SYNAPSE_TRAIN
    from lapformer.io import write_map

    (folder / "masks").mkdir(parents=True)
    for number in SYNAPSE_TRAIN:
        image = lapformer.read_image(synapse / "img" / f"img{number:04}.nii.gz")
        for copy in range(copies):
            name = f"scan{number:02}{copy}.nii.gz"
            write_map(image.array + copy, image.geometry, folder / "images" / name)
            (folder / "masks" / name).symlink_to(synapse / "label" / f"label{number:04}.nii.gz")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("synapse", type=Path)
    synapse = parser.parse_args().synapse.resolve()
    print("| Scans | Until the first step has ended | Peak memory, with 100 steps |\n|---|---|---|")
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            data, run = Path(scratch) / "data", Path(scratch) / "run"
            timing.apart(write_copies, synapse, data, copies)
            options = "--steps", 100, "--no-validation", "--device", "cpu"
            cost = timing.of_command("-m", "lapformer", "train", data, "--out", run, *options)
            first = (run / "curves.csv").read_text().splitlines()[1].split(",")[1]
            print(f"| {18 * copies} | {float(first):.0f} s | {cost.mib:.0f} MiB |", flush=True)


if __name__ == "__main__":
    main()
