"""`lapformer explain`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter


def run(
    input: Path,
    /,
    *,
    model: list[str],
    out: Path,
    class_name: Annotated[str | None, Parameter(name="--class")] = None,
    slice: int | None = None,
    truth: Path | None = None,
    truth_id: int | None = None,
) -> None:
    """Draw Grad-CAM, the spectra of the feature maps, and the pyramid's bands.

    ```
    lapformer explain scan.nii.gz --model abdomen-ct --class liver --out figures
    ```

    Args:
        input: A scan or a photo.
        model: A run, a model folder or a ready model. Give it twice to compare two spectra.
        out: The folder for the figures.
        class_name: A name or id. Default: the largest predicted class.
        slice: From 0, in the file's own order. Default: where the class is largest.
        truth: A mask to show beside the prediction.
        truth_id: The class's id in that mask, if it is not the model's.
    """
    from lapformer.api.explain import explain

    numbers = explain(input, model, out, class_name, slice, truth, truth_id)
    print(f"Explained {numbers['class']} on slice {numbers['slice']}. Figures: {out}")
    for name, blocks in numbers["models"].items():
        shares = [block["high_frequency_share"] for block in blocks.values()]
        print(f"High-frequency share by block, {name}:", *(f"{share:.0%}" for share in shares))
