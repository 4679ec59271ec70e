"""`lapformer export`."""

from pathlib import Path


def run(model: str, /, *, out: Path, overwrite: bool = False) -> None:
    """Write a model as one ONNX file, with its normalisation, preprocessing and classes.

    ```
    lapformer export run --out model.onnx
    ```

    Args:
        model: A model folder, a run, or a ready model's name.
        out: The file to write, FILE.onnx.
        overwrite: Replace it if it exists.
    """
    from lapformer.api.export import export

    difference = export(model, out, overwrite)
    print(f"Wrote {out}. Its logits are within {difference:.1e} of the model's.")
