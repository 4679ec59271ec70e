"""What stands between a broken or hostile file and the rest of the program."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from lapformer.errors import LapformerError

MAX_VOXELS = 2**31  # 512 × 512 × 8,192, over all channels
MAX_PICTURE_PIXELS = 80_000_000


def check_size(shape: Sequence[int], file: object, limit: int = MAX_VOXELS) -> None:
    """Refuse, from the header's claim alone, what is empty or too large to hold."""
    sizes = [int(size) for size in shape]
    if min(sizes, default=0) < 1:
        raise LapformerError(f"{file} holds no image: its size is {shape_text(sizes) or 0}.")
    if math.prod(sizes) > limit:
        raise LapformerError(
            f"{file} claims a size of {shape_text(sizes)}, over the limit of {limit:,} values. "
            "If the header is right, crop or downsample the image."
        )


def shape_text(shape: Sequence[int]) -> str:
    return "×".join(map(str, shape))


@contextmanager
def decoding(file: object, action: str = "read") -> Iterator[None]:
    """Name the file when a library fails on it. On broken input they raise every kind of error."""
    try:
        yield
    except LapformerError:
        raise
    except Exception as error:
        # The last line is the root cause in the many-line messages of ITK and pydicom.
        text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
        cause = re.sub(
            r"^(ITK ERROR: \S+( Read\w*:)?|\[nrrd\] \S+|sitk::ERROR:)", "", text.splitlines()[-1]
        )
        advice = " Copy it again, or export it anew." if action == "read" else ""
        raise LapformerError(f"Cannot {action} {file}: {cause.strip(' .')}.{advice}") from error
