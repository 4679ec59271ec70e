"""`lapformer train`."""

import time
from pathlib import Path

from lapformer.cli.settings import NONE_GIVEN, Flags


def run(data: Path, /, *, out: Path, config: Path | None = None, flags: Flags = NONE_GIVEN) -> None:
    """Train a model on a folder of labelled images, or continue the run in --out.

    ```
    lapformer train data --out run --minutes 5
    lapformer train data --out better-run --from run
    ```

    Args:
        data: A data set's folder, or a CSV manifest.
        out: The run's folder.
        config: A TOML file of settings. Flags override it.
    """
    started = time.monotonic()
    from lapformer.api.train import train
    from lapformer.parallel import rank_and_world
    from lapformer.report.evaluation import Evaluation

    finished = train(data, out, config, started=started, **vars(flags))
    if rank_and_world()[0] == 0:
        if scores := finished.result["validation"]:
            print(Evaluation.from_json(scores).table())
        print(f"Model: {finished.model}\nPage:  {finished.folder / 'report.html'}")
