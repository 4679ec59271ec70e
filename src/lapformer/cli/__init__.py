"""The command line: one thin file per verb, each imported only when it is used."""

import logging
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from lapformer import __version__
from lapformer.errors import LapformerError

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


def application() -> App:
    app = App(
        name="lapformer",
        help="Segment CT, MR and photos with Laplacian-Former. Research software.",
        version=__version__,
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for position, (verb, summary) in enumerate(_VERBS.items()):
        module = "import_" if verb == "import" else verb.replace("-", "_")
        app.command(f"lapformer.cli.{module}:run", name=verb, help=summary, sort_key=position)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one verb and return the exit status. A verb may return a status of its own."""
    log = logging.getLogger("lapformer")
    handler = logging.StreamHandler(sys.stderr)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        return application()(arguments, exit_on_error=False, print_error=False) or 0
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
