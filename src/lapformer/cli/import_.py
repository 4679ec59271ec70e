"""`lapformer import`."""

from pathlib import Path


def run(
    checkpoint: Path,
    /,
    *,
    out: Path,
    pyramid_levels: int | None = None,
    slice_axes: str = "LA",
    classes: str | None = None,
    photos: bool = False,
) -> None:
    """Turn a checkpoint of the paper's authors into a model folder.

    ```
    lapformer import best.pth --pyramid-levels 3 --out model
    ```

    Args:
        checkpoint: The .pth file.
        out: The model folder to write.
        pyramid_levels: Required. 3 for the published weights; 4 for their training defaults.
        slice_axes: Where the training slices' rows and columns ran in the patient.
        classes: Names for classes 1, 2, …, with commas between. Default: Synapse's eight.
        photos: It was trained on colour photos, and not on windowed CT.
    """
    from lapformer.api.import_checkpoint import import_checkpoint

    names = [name.strip() for name in classes.split(",")] if classes else None
    print(f"Model: {import_checkpoint(checkpoint, out, pyramid_levels, slice_axes, names, photos)}")
