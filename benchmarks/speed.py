"""Time prediction, the training step, scoring and reading DICOM beside their peers, on a CPU.

    python benchmarks/speed.py DATA --authors CHECKOUT

DATA holds `synapse/`. The authors' network needs einops, and the part `scoring` needs MONAI and
MedPy. Run it on a quiet machine.
"""

import argparse
import tempfile
from pathlib import Path

import timing
import workloads

from lapformer.hardware import cpu_has_bf16

PAPER_BATCH = 24
PRECISIONS = ("bf16", "float32") if cpu_has_bf16() else ("float32",)


def report(work, ours, peer, name):
    ours_text, peer_text = (f"{cost.seconds:.3g} s, {cost.mib:.0f} MiB" for cost in (ours, peer))
    ratio = peer.seconds / ours.seconds
    print(f"| {work} | {ours_text} | {name}: {peer_text} | {ratio:.1f}x |", flush=True)


def predict(given, scratch):
    checkpoint, imported = scratch / "released.pth", scratch / "imported"
    scan, mask = scratch / "ct.nii.gz", scratch / "mask.nii.gz"
    timing.apart(workloads.same_weights, given.authors, checkpoint, imported)
    timing.apart(workloads.clinical_ct, given.data / "synapse/img/img0010.nii.gz", scan, 148)
    loop = workloads.authors_prediction, given.authors, checkpoint, "cpu", scan, mask
    peer = timing.of_call(*loop)
    ways = [(f"paper size, {precision}", imported, precision) for precision in PRECISIONS]
    for title, model, precision in (*ways, ("abdomen-ct", "abdomen-ct", "auto")):
        ours = timing.of_call(workloads.our_prediction, model, "cpu", precision, scan, mask)
        report(f"`predict`, {title}", ours, peer, "authors")


def training(given, scratch):
    rounds = {"warm_ups": 1, "repeats": 1}
    peer = timing.of_call(workloads.authors_step, given.authors, "cpu", PAPER_BATCH, **rounds)
    for precision in PRECISIONS:
        settings = {"recipe": "paper", "device": "cpu", "precision": precision}
        step = workloads.our_step, given.data / "synapse", scratch / "cache", settings
        report(f"A step, {precision}", timing.of_call(*step, **rounds), peer, "authors")


def scoring(given, _):
    import scoring

    for peer, result in scoring.measure(given.data / "synapse/label/label0001.nii.gz").items():
        for way, (ours, theirs) in result.items():
            report(f"`evaluate`, 8 organs, 512×512×148, {way}", ours, theirs, peer)


def dicom(*_):
    import dicom_reading

    report("Reading a DICOM series of 300 slices", *dicom_reading.measure(), "SimpleITK")


PARTS = {part.__name__: part for part in (predict, training, scoring, dicom)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--authors", type=Path, help="needed by the parts predict and training")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    given = parser.parse_args()
    print("| Work | lapformer | Peer | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for part in given.only:
            PARTS[part](given, Path(scratch))


if __name__ == "__main__":
    main()
