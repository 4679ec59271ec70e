"""`demo`: the whole job on synthetic phantoms."""

import logging

from lapformer.api.evaluate import evaluate
from lapformer.api.predict import predict
from lapformer.api.train import train
from lapformer.data.phantoms import write_phantoms
from lapformer.errors import LapformerError
from lapformer.files import Location, as_path
from lapformer.report.evaluation import Evaluation

log = logging.getLogger(__name__)


def demo(out: Location = "lapformer-demo", minutes: float = 1.0) -> Evaluation:
    """Write synthetic/, run/, predictions/ and scores/ in `out`, and return the test scores."""
    out = as_path(out, "out")
    data = out / "synthetic"
    if out.is_file() or (not data.is_dir() and any(out.glob("*"))):
        raise LapformerError(f"{out} exists and holds something else. Choose another --out.")
    log.info("Making 24 synthetic phantoms: 20 to train and validate on, 4 to test.")
    write_phantoms(data / "train", range(20))
    write_phantoms(data / "test", range(20, 24))
    run = train(data, out / "run", minutes=minutes, pretrained="none")
    predict(data / "test" / "images", run, out / "predictions", overwrite=True)
    return evaluate(out / "predictions", data / "test" / "masks", out=out / "scores")
