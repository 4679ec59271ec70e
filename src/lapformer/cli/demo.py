"""`lapformer demo`."""

from pathlib import Path


def run(*, out: Path = Path("lapformer-demo"), minutes: float = 1.0) -> None:
    """Train, predict and score on synthetic phantoms, with no download.

    ```
    lapformer demo --out try-it
    ```

    Args:
        out: The folder for everything that the demo makes.
        minutes: The time for training.
    """
    from lapformer.api.demo import demo

    print(demo(out, minutes).table())
    print("\nThese scores are on synthetic data.")
    print(f"Review page: {out / 'scores' / 'report.html'}")
    print("Overlays:   ", *sorted((out / "scores").glob("*.png")))
    print(f"Masks:       {out / 'predictions'}\nModel:       {out / 'run'}")
