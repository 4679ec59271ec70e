"""Processor time of every verb and every output, as a command and in a running Python.

    python benchmarks/verbs.py DATA --tiled RUN [--only WORDS]

DATA holds `synapse/` and `isic2017/`. RUN is a model of pictures that was trained on tiles.
Everything runs on one core, so the figures also hold on a machine that is busy.
"""

import argparse
import os
import runpy
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import timing
import workloads

FORMATS = ("seg.nrrd", "dicom-seg", "rtstruct", "per-class")
MAPS = ("report", "uncertainty", "probabilities")


def write_inputs(data, folder):
    import nibabel
    from PIL import Image

    for slices in (20, 148, 1000):
        scan = folder / f"ct{slices}.nii.gz"
        workloads.clinical_ct(data / "synapse/img/img0010.nii.gz", scan, slices)
    ct = nibabel.load(folder / "ct148.nii.gz")
    helpers = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "dicom_series.py"))
    helpers["write_ct_series"](folder / "series", ct.get_fdata().clip(-1024), ct.affine)
    photo = Image.open(min((data / "isic2017/test/images").iterdir()))
    for width, height in ((600, 400), (6000, 4000), (1000, 1000), (4000, 4000)):
        photo.resize((width, height)).save(folder / f"{width}x{height}.jpg")


def jobs(data, inputs, tiled):
    """For each title: the verb, its arguments, and its keywords but `out`."""

    def predict(name, model="abdomen-ct", **options):
        return "predict", [inputs / name], {"model": model} | options

    labels, label = data / "synapse/label", data / "synapse/label/label0010.nii.gz"
    return {
        **{f"CT, {n} slices": predict(f"ct{n}.nii.gz") for n in (20, 148, 1000)},
        **{f"CT, 148 slices, `--{m}`": predict("ct148.nii.gz", **{m: True}) for m in MAPS},
        "DICOM, 148 slices": predict("series"),
        **{f"DICOM, 148 slices, `--format {f}`": predict("series", format=f) for f in FORMATS},
        **{f"Photo, {s}": predict(f"{s}.jpg", "skin-lesion") for s in ("600x400", "6000x4000")},
        **{
            f"Photo, 6000x4000, `--{m}`": predict("6000x4000.jpg", "skin-lesion", **{m: True})
            for m in MAPS
        },
        "600 photos": predict(data / "isic2017/test/images", "skin-lesion"),
        **{f"Tiles, {s}": predict(f"{s}.jpg", tiled) for s in ("1000x1000", "4000x4000")},
        "`check`, Synapse": ("check", [data / "synapse"], {}),
        "`evaluate`, one CT": ("evaluate", [label, label], {}),
        "`compare`, Synapse": ("compare", [labels] * 3, {}),
        "`explain`, CT": ("explain", [inputs / "ct148.nii.gz"], {"model": "abdomen-ct"}),
        "`export`": ("export", ["abdomen-ct"], {}),
    }


def in_python(verb, arguments, keywords):
    import lapformer

    function, started = getattr(lapformer, verb), time.process_time()
    function(*arguments, **keywords)
    return time.process_time() - started


def as_command(verb, arguments, keywords):
    words = [f"--{name}" if v is True else f"--{name}={v}" for name, v in keywords.items()]
    usage = timing.usage_of("-m", "lapformer", verb, *arguments, *words)
    return f"{usage.ru_utime + usage.ru_stime:.1f} s, {timing.mib_of(usage):.0f} MiB"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--tiled", type=Path, required=True)
    parser.add_argument("--only", nargs="+", default=[""], help="words of the titles")
    given = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    print("| Work | Command | Python |\n|---|---|---|")
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, get_context("spawn")) as python,
    ):
        scratch, data = Path(scratch), given.data.resolve()
        timing.apart(write_inputs, data, scratch)
        for number, (title, job) in enumerate(jobs(data, scratch, given.tiled).items()):
            if any(word in title for word in given.only):
                verb, arguments, keywords = job
                suffix = ".onnx" if verb == "export" else ""
                first, second = ({"out": scratch / f"{way}{number}{suffix}"} for way in "ab")
                command = as_command(verb, arguments, keywords | first)
                seconds = python.submit(in_python, verb, arguments, keywords | second).result()
                print(f"| {title} | {command} | {seconds:.1f} s |", flush=True)


if __name__ == "__main__":
    main()
