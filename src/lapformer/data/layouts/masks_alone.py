"""A folder of nothing but masks, or one mask, with the images beside it if there are any."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from lapformer.data.dataset import Dataset
from lapformer.data.layouts.by_names import match_by_names
from lapformer.data.layouts.contents import is_our_folder, listing_of
from lapformer.data.layouts.entries import Entry, Match
from lapformer.data.layouts.readings import Remarks, settle_guessed, without_byproducts
from lapformer.data.layouts.table import table_of
from lapformer.data.names import identity, says_image, says_mask, skeleton, split_named
from lapformer.data.options import DataOptions
from lapformer.errors import LapformerError
from lapformer.groups import grouped

SHEETS = ("classes.png", "outlines.png", "worst.png")  # as `evaluate` draws them


def read_masks_alone(path: Path, options: DataOptions, with_images: bool) -> Dataset:
    root = path if path.is_dir() else path.parent

    def is_ours(file: Path) -> bool:
        is_sheet = file.name in SHEETS and file.with_name("scores.json").exists()
        return file != path and (is_sheet or is_our_folder(file))

    files = listing_of(root, [path], options, is_ours)
    remarks = Remarks()
    # nnU-Net saves probabilities as NPZ beside its masks.
    stems = {(each.folders, each.stem) for each in files.entries if each.suffix != ".npz"}
    masks = [e for e in files.entries if e.suffix != ".npz" or (e.folders, e.stem) not in stems]
    masks = without_byproducts(masks, remarks)
    matches = _per_class(masks)
    if with_images:
        matches = _with_images(matches, path, options, remarks)
    return table_of(files, "masks", matches, (), (), remarks)


def _per_class(masks: Sequence[Entry]) -> list[Match]:
    """A match for each file, or for each folder where its files are named after classes."""
    folders = grouped(masks, lambda mask: mask.folders)
    homes = Counter(mask.stem for mask in masks)

    def holds_classes(folder: tuple[str, ...], files: list[Entry]) -> bool:
        cases = _case_folders(folder)
        if not cases or (split_named(cases[-1]) and len(identity(cases[-1])) == 1):
            return False
        stems = [file.stem for file in files]
        are_ours = all(stem.startswith("class") or stem == "foreground" for stem in stems)
        are_words = all(identity(stem) and not stem[0].isdigit() for stem in stems)
        are_counted = len(set(map(skeleton, stems))) == 1 and skeleton(stems[0]) != stems[0]
        recur = len(folders) == 1 or any(homes[stem] > 1 for stem in stems)
        is_plain = not any(file.is_drawn or cases[-1] in file.stem for file in files)
        return is_plain and (are_ours or (are_words and recur and not are_counted))

    matches = []
    for folder, files in folders.items():
        if holds_classes(folder, files):
            for file in files:
                if len(homes) > 1:
                    file.tag = file.stem
                else:  # one name alone may be that of a label map
                    file.fields = {"case": _case_folders(folder)[-1]}
            matches.append(Match([], files))
        else:
            matches += [Match([], [file]) for file in files]
    return matches


def _case_folders(folders: Sequence[str]) -> list[str]:
    return [name for name in folders if not says_mask(name) or identity(name)]


def _with_images(
    matches: list[Match], path: Path, options: DataOptions, remarks: Remarks
) -> list[Match]:
    """From `options.images`, or a folder beside the masks, or the masks' own NPZ and HDF5 files."""
    folders = [Path(options.images)] if options.images else _image_folders(path)
    if options.images and not folders[0].exists() and (path / options.images).exists():
        folders = [path / options.images]
    images = []
    for folder in folders:
        found = listing_of(folder if folder.is_dir() else folder.parent, [folder], options, None)
        if options.images and not found.entries:
            raise LapformerError(next(iter(found.found.errors), f"{folder} holds no image."))
        images += [entry for entry in found.entries if not entry.is_drawn]
    if options.images and len(images) == len(matches) == 1:
        return [Match(images, matches[0].masks)]

    paired, lone = match_by_names(images, [mask for match in matches for mask in match.masks])
    if options.images and not paired:
        raise LapformerError(f"No image in {options.images} is named like a case.")
    doubts = Remarks()
    paired = settle_guessed(paired, doubts)
    if doubts.ambiguities:  # the images are only there to be drawn
        paired, lone = [], [mask for match in matches for mask in match.masks]
    remarks.notes += doubts.notes
    unmatched = set(lone)
    for match in matches:
        if match.masks[0] in unmatched:
            holds_image = match.masks[0].source.format == "arrays"
            paired.append(Match(match.masks[:1] if holds_image else [], match.masks))
    return paired


def _image_folders(masks: Path) -> list[Path]:
    """Only siblings named like `images` are searched: the parent may be a whole home folder."""
    folder = masks.absolute() if masks.is_dir() else masks.absolute().parent
    home = next((each for each in (folder, folder.parent) if says_mask(each.name)), None)
    if home is None:
        return []
    siblings = (
        sibling / folder.relative_to(home)
        for sibling in sorted(home.parent.glob("*/"))
        if says_image(sibling.name)
        and not says_mask(sibling.name)
        and split_named(sibling.name) == split_named(home.name)
    )
    return [sibling for sibling in siblings if sibling.is_dir()]
