"""Reading many cases, with no fault of one stopping the others."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from lapformer.data.dataset import Case
from lapformer.errors import LapformerError
from lapformer.parallel import cores

_MAX_THREADS = 4  # each holds one case in memory
_SMALL_PICTURE_BYTES = 2**14


def read_each[Result](
    read: Callable[[Case], Result], cases: Sequence[Case], errors: list[str]
) -> list[Result]:
    """The results in order; the message of each case that fails goes to `errors`."""

    def attempt(case: Case) -> Result | LapformerError:
        try:
            return read(case)
        except LapformerError as error:
            return LapformerError(str(error))  # without the traceback, which holds the voxels

    if cases and _is_small_picture(cases[0]):
        outcomes = list(map(attempt, cases))
    else:
        with ThreadPoolExecutor(min(_MAX_THREADS, cores())) as pool:
            outcomes = list(pool.map(attempt, cases))
    errors += [str(each) for each in outcomes if isinstance(each, LapformerError)]
    return [each for each in outcomes if not isinstance(each, LapformerError)]


def _is_small_picture(case: Case) -> bool:
    """Reading one is nearly all Python, so threads would only wait for each other."""
    source = case.first_file
    is_picture = source.format in ("picture", "tiff") and source.location.is_file()
    return is_picture and source.location.stat().st_size < _SMALL_PICTURE_BYTES
