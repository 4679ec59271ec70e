"""The command line: one thin file per verb, each imported only when it is used."""

import io
import logging
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Group, Parameter

from lapformer import __version__
from lapformer.errors import LapformerError

_HELP = """Segment CT, MR and photos with Laplacian-Former. Research software.

```
lapformer train data --out run
lapformer predict scans --model run --out masks
```
"""
# An option that names no group is among the few that a verb's help opens with.
MOST_USED = Group("Most used", sort_key=-1)
_VERBS = {
    "demo": "Train, predict and score on synthetic phantoms, with no download.",
    "check": "Report what a data set holds and what is wrong with it.",
    "train": "Train a model on a folder of labelled images.",
    "cross-validate": "Train on every fold and give one table over all of them.",
    "predict": "Segment scans or photos.",
    "evaluate": "Score predicted masks against the truth.",
    "compare": "Compare two sets of predictions, case by case.",
    "explain": "Draw what the network responds to.",
    "export": "Write a model as one ONNX file.",
    "import": "Turn a checkpoint of the paper's authors into a model folder.",
}


def application(chosen: str | None = None) -> App:
    """The `chosen` verb's help is its own. The others are listed without being imported."""
    app = App(
        name="lapformer",
        help=_HELP,
        version=__version__,
        default_parameter=Parameter(negative=(), show_default=_shown_default),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for position, (verb, summary) in enumerate(_VERBS.items()):
        module = "import_" if verb == "import" else verb.replace("-", "_")
        app.command(
            f"lapformer.cli.{module}:run",
            name=verb,
            help=None if verb == chosen else summary,
            sort_key=position,
            group_arguments=MOST_USED,
            group_parameters=MOST_USED,
        )
    return app


def _shown_default(default: object) -> str | None:
    """That a switch is off, or an option absent, goes without saying."""
    return None if default is None or isinstance(default, bool) else str(default)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one verb and return the exit status. A verb may return a status of its own."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows has no × or →
        sys.stdout.reconfigure(errors="replace")
    log = logging.getLogger("lapformer")
    handler = logging.StreamHandler(sys.stderr)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        app = application(words[0] if words else None)
        return app(words, exit_on_error=False, print_error=False) or 0
    except (LapformerError, CycloptsError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != "torch":
            raise
        print("error: This needs PyTorch, which is not installed: see the README.", file=sys.stderr)
        return 2
    except KeyboardInterrupt as stop:
        print(str(stop) or "Stopped.", file=sys.stderr)
        return 128 + getattr(stop, "signal_number", 2)
    finally:
        log.removeHandler(handler)
