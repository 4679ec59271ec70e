"""Time each verb beside its peer, through the command line and through Python.

    python benchmarks/speed.py DATA --authors CHECKOUT --small RUN

DATA holds `synapse/` and `isic2017/`. RUN is a model trained on Synapse with default settings.
MONAI, MedPy and einops (for the authors' network) must be importable. Run it on a quiet machine.
"""

import argparse
import tempfile
from functools import cached_property
from pathlib import Path

import timing
import workloads

HERE = Path(__file__).parent
PAPER_BATCH = 24


def report(work, ours, peer=None, name="", unit="s"):
    scale = 1000 if unit.startswith("ms") else 1

    def cost(measured):
        return f"{scale * measured.seconds:.3g} {unit}, {measured.mib:.0f} MiB"

    theirs = f"{name}: {cost(peer)} | {peer.seconds / ours.seconds:.1f}x" if peer else " | "
    print(f"| {work} | {cost(ours)} | {theirs} |", flush=True)


def lapformer(*arguments, repeats=1):
    return timing.of_command("-m", "lapformer", *arguments, repeats=repeats)


class Benchmarks:
    def __init__(self, given, scratch):
        self.given, self.scratch, self.device = given, scratch, given.device
        self.synapse, self.on_gpu = given.data / "synapse", given.device == "cuda"
        self.source = self.synapse / "img" / "img0010.nii.gz"  # 148 slices

    def scan(self, slices):
        path = self.scratch / f"ct{slices}.nii.gz"
        if not path.exists():
            timing.apart(workloads.clinical_ct, self.source, path, slices)
        return path

    @cached_property
    def weights(self):
        checkpoint, model = self.scratch / "released.pth", self.scratch / "imported"
        timing.apart(workloads.same_weights, self.given.authors, checkpoint, model)
        return checkpoint, model

    def predict(self):
        checkpoint, imported = self.weights
        theirs, scan = (self.given.authors, checkpoint), self.scan(148)
        mask = self.scratch / "mask.nii.gz"
        models = {"paper size": imported, "small": self.given.small, "abdomen-ct": self.given.ready}
        models = {title: model for title, model in models.items() if model}
        rounds = {"warm_ups": 1, "repeats": 2} if self.on_gpu else {}
        ways = {"file to mask": mask} | ({"in memory": None} if self.on_gpu else {})
        for way, out in ways.items():
            loop = workloads.authors_prediction, *theirs, self.device, scan, out
            peer = timing.of_call(*loop, warm_ups=self.on_gpu)
            for title, model in models.items():
                ours = workloads.our_prediction, model, self.device, self.given.precision, scan, out
                cost = timing.of_call(*ours, **rounds)
                report(f"`predict`, {title}, 512×512×148, Python, {way}", cost, peer, "authors")
        if self.on_gpu:
            return
        for slices in (20, 148):
            scan = self.scan(slices)
            peer = timing.of_command(HERE / "authors.py", *theirs, scan, mask, self.device)
            for title, model in models.items():
                cost = self.predict_command(scan, model, mask)
                report(f"`predict`, {title}, 512×512×{slices}, command", cost, peer, "authors")

    def predict_command(self, source, model, out, repeats=1):
        options = "--device", self.device, "--precision", self.given.precision, "--overwrite"
        return lapformer(
            "predict", source, "--model", model, "--out", out, *options, repeats=repeats
        )

    def training(self):
        def per_slice(batch, prepare, *arguments):
            rounds = (6, 20) if self.on_gpu else (1, 2) if batch == PAPER_BATCH else (3, 9)
            cost = timing.of_call(prepare, *arguments, warm_ups=rounds[0], repeats=rounds[1])
            return cost._replace(seconds=cost.seconds / batch)

        def ours(batch, peer=False, **settings):
            settings |= {"device": self.device, "precision": self.given.precision}
            settings |= {"batch_size": batch, "compile": self.on_gpu}
            cache = self.scratch / "cache"
            return per_slice(batch, workloads.our_step, self.synapse, cache, settings, peer)

        step = workloads.authors_step, self.given.authors, self.device, PAPER_BATCH
        authors, unit = per_slice(PAPER_BATCH, *step), "ms a slice"
        paper = ours(PAPER_BATCH, recipe="paper")
        report("Training step, paper size and batch", paper, authors, "authors", unit)
        if not self.on_gpu:
            whole = ours(12, patch=(224, 224))
            report("Training step, small, 12 slices of 224×224", whole, authors, "authors", unit)
            peer = ours(12, peer=True, patch=(224, 224))
            report("The same", whole, peer, "DynUNet", unit)

    def photos(self):
        folder = self.given.data / "isic2017" / "test" / "images"
        photo, mask = min(folder.iterdir()), self.scratch / "photo.png"
        report("`predict`, one photo, command", self.predict_command(photo, "skin-lesion", mask, 5))
        call = workloads.our_prediction, "skin-lesion", self.device, "auto", photo, mask
        report("`predict`, one photo, Python", timing.of_call(*call, warm_ups=1, repeats=5))
        cost = self.predict_command(folder, "skin-lesion", self.scratch / "photos")
        report("`predict`, 600 photos, command", cost)

    def memory(self):
        for slices in (500, 1500):
            mask = self.scratch / "long.nii.gz"
            cost = self.predict_command(self.scan(slices), "abdomen-ct", mask)
            report(f"`predict`, abdomen-ct, 512×512×{slices:,}, command", cost)

    def scoring(self):
        import scoring

        for peer, result in scoring.measure(self.synapse / "label" / "label0001.nii.gz").items():
            for way, (ours, theirs) in result.items():
                report(f"`evaluate`, 8 organs, 512×512×148, {way}", ours, theirs, peer)

    def dicom(self):
        import dicom_reading

        report("Reading a DICOM series of 300 slices", *dicom_reading.measure(), "SimpleITK")

    def other_verbs(self):
        report("`--help`", lapformer("--help", repeats=5))
        report("`train --help`", lapformer("train", "--help", repeats=5))
        checkpoint, scratch = self.weights[0], self.scratch
        verbs = {
            "check": ([self.synapse], [self.synapse], ""),
            "export": (["abdomen-ct"], ["abdomen-ct"], ".onnx"),
            "explain": ([self.source, "--model", "abdomen-ct"], [self.source, "abdomen-ct"], ""),
        }
        for verb, (words, arguments, suffix) in verbs.items():
            report(
                f"`{verb}`, command", lapformer(verb, *words, "--out", scratch / (verb + suffix))
            )
            cost = timing.of_call(workloads.call, verb, *arguments, scratch, suffix)
            report(f"`{verb}`, Python", cost)
        cost = lapformer("import", checkpoint, "--out", scratch / "again", "--pyramid-levels", 3)
        report("`import`, command", cost)


def main():
    parts = ["predict", "training", "photos", "memory", "scoring", "dicom", "other_verbs"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--authors", type=Path, required=True)
    parser.add_argument("--small", type=Path)
    parser.add_argument("--ready", default="abdomen-ct", help="a further CT model; empty for none")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--precision", default="auto", choices=["auto", "float32", "bf16"])
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    given = parser.parse_args()
    print("| Work | lapformer | Peer | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        benchmarks = Benchmarks(given, Path(scratch))
        for part in given.only:
            getattr(benchmarks, part)()


if __name__ == "__main__":
    main()
