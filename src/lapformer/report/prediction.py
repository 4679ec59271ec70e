"""One prediction's volumes, for the terminal and for notebooks."""

from collections.abc import Iterable
from pathlib import Path

from lapformer.errors import listing
from lapformer.files import Location
from lapformer.model.prediction import Prediction, Volume
from lapformer.report.tables import NO_VALUE, Table


def volume_table(volumes: Iterable[Volume], confidence: float) -> Table:
    volumes = list(volumes)
    in_ml = volumes[0].ml is not None

    def size(volume: Volume) -> str:
        if volume.ml is None:
            number = str(volume.voxels)
        else:
            number = f"{volume.ml:.1f}" if volume.ml >= 10 else f"{volume.ml:.3g}"
        return f"at least {number}" if volume.cut_by_edge else number

    rows = [
        (each.name, size(each), NO_VALUE if mean is None else f"{mean:.4g}")
        for each in volumes
        for mean in [each.mean_intensity]
    ]
    header = ("Class", "Volume (mL)" if in_ml else "Pixels", "Mean intensity")
    notes = [f"Confidence: {confidence:.2f}", *cut_note(volumes), *cleaning_notes(volumes)]
    return Table(header, rows, notes)


def cut_note(volumes: Iterable[Volume]) -> list[str]:
    names = [volume.name for volume in volumes if volume.cut_by_edge]
    return [f"Cut by the image's edge: {listing(names, 13)}"] if names else []


def cleaning_notes(volumes: Iterable[Volume]) -> list[str]:
    removed, filled = [], []
    for volume in volumes:
        for parts, voxels in ((removed, volume.removed_voxels), (filled, volume.filled_voxels)):
            if voxels:
                parts.append(f"{volume.name} {voxels}")
    changes = {"removed": removed, "filled": filled}
    return [f"Voxels that cleaning {verb}: {listing(v, 13)}" for verb, v in changes.items() if v]


def show(prediction: Prediction, path: Location | None) -> None:
    from lapformer.report.notebook import show_mask

    show_mask(prediction.image, prediction, path=Path(path) if path else None)


def html(prediction: Prediction) -> str:
    from lapformer.report.notebook import mask_html

    table = volume_table(prediction.volumes().values(), prediction.confidence)
    return mask_html(prediction.image, prediction, [table], prediction.warnings)
