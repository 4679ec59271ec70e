"""One prediction's volumes, for the terminal and for notebooks."""

from collections.abc import Sequence

from lapformer.errors import listing
from lapformer.files import Location, as_path
from lapformer.model.prediction import Prediction, Volume
from lapformer.report.tables import NO_VALUE, Table


def volume_table(volumes: Sequence[Volume], confidence: float) -> Table:
    in_ml = volumes[0].ml is not None

    def size(volume: Volume) -> str:
        if volume.ml is None:
            number = str(volume.voxels)
        else:
            number = f"{volume.ml:.1f}" if volume.ml >= 10 else f"{volume.ml:.3g}"
        return f"at least {number}" if volume.cut_by_edge else number

    def intensity(volume: Volume) -> str:
        return NO_VALUE if volume.mean_intensity is None else f"{volume.mean_intensity:.4g}"

    rows = [(volume.name, size(volume), intensity(volume)) for volume in volumes]
    header = ("Class", "Volume (mL)" if in_ml else "Pixels", "Mean intensity")
    notes = [f"Confidence: {confidence:.2f}", *cut_note(volumes), *cleaning_notes(volumes)]
    return Table(header, rows, notes)


def cut_note(volumes: Sequence[Volume]) -> list[str]:
    names = [volume.name for volume in volumes if volume.cut_by_edge]
    return [f"Cut by the image's edge: {listing(names, 13)}"] if names else []


def cleaning_notes(volumes: Sequence[Volume]) -> list[str]:
    changes = {
        "removed": [f"{v.name} {v.removed_voxels}" for v in volumes if v.removed_voxels],
        "filled": [f"{v.name} {v.filled_voxels}" for v in volumes if v.filled_voxels],
    }
    return [f"Voxels that cleaning {verb}: {listing(c, 13)}" for verb, c in changes.items() if c]


def show(prediction: Prediction, path: Location | None) -> None:
    from lapformer.report.notebook import show_mask

    show_mask(prediction.image, prediction, path=None if path is None else as_path(path, "path"))


def html(prediction: Prediction) -> str:
    from lapformer.report.notebook import mask_html

    table = volume_table(list(prediction.volumes().values()), prediction.confidence)
    return mask_html(prediction.image, prediction, [table], prediction.warnings)
