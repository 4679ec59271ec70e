"""`lapformer train`."""

import time
from pathlib import Path
from typing import Any

from cyclopts import Group

from lapformer.cli import MOST_USED
from lapformer.cli.flags import flags_of
from lapformer.data.options import DataOptions
from lapformer.nn.architecture import Design
from lapformer.training.settings import Goal, Grid, Hyperparameters, Machine, Settings

_FIRST = ("minutes", "from_model", "images", "masks", "classes")
_SECTIONS = {
    "Run": Goal.model_fields,
    "Data": DataOptions.model_fields,
    "Working grid": Grid.model_fields,
    "Network": Design.model_fields,
    "Recipe": Hyperparameters.model_fields,
    "Machine": Machine.model_fields,
}
_GROUPS = {
    Group.create_ordered(title): [name for name in names if name not in _FIRST]
    for title, names in _SECTIONS.items()
}
Flags: Any = flags_of(Settings, {MOST_USED: _FIRST, **_GROUPS})
NONE_GIVEN = Flags()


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
