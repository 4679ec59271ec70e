"""The process's environment, which is changed here alone, when the package is imported.

Adding a variable moves the whole table, and any thread that is in `getenv` just then crashes.
So all that our libraries read or add is in place before one of our threads starts.
"""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

from lapformer.parallel import cores

_POOL_SIZES = (
    "OPENBLAS_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
)


def prepare_environment() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    if (count := cores()) < (os.cpu_count() or 1):
        for name in _POOL_SIZES:
            os.environ.setdefault(name, str(count))

    # GDCM and OpenCV write these when they are imported, which may be in a worker thread.
    # A new value for a name that exists moves nothing.
    if (gdcm := find_spec("gdcm")) and gdcm.origin:
        os.environ.setdefault("GDCM_RESOURCES_PATH", str(Path(gdcm.origin).parent / "_gdcm/XML"))
    if sys.platform != "win32":
        os.environ.setdefault("LD_LIBRARY_PATH", "")
