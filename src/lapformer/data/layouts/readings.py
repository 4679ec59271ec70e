"""What several images or several masks of one case are. Where that is not plain, both are shown."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from lapformer.data.layouts.by_names import match_by_names, own_tokens
from lapformer.data.layouts.describing import kind_of, options_text, patterns_of
from lapformer.data.layouts.entries import Entry, Match
from lapformer.data.layouts.patterns import Pattern
from lapformer.data.names import (
    NUMBERED_CHANNEL,
    identity,
    is_generic,
    is_modality,
    occurs_in,
    says_image,
    skeleton,
    words,
)
from lapformer.errors import counted, listing
from lapformer.groups import grouped

_PICTURES_OF_RESULTS = {"viz", "visualization", "overlay", "overlays", "superpixels", "preview"}
_PICTURES_OF_RESULTS |= {"thumbnail", "thumbnails", "screenshot", "screenshots"}
# MONAI Label's drafts, and the instances of Pascal VOC and CVAT, each beside what is wanted.
_LESSER_FOLDERS = {"original": "final", "SegmentationObject": "SegmentationClass"}
_RATER_WORDS = {"rater", "observer", "annotator", "reader", "expert", "auto", "consensus", "staple"}
_MOST_READINGS = 6
_SAMPLE = 500


@dataclass
class Remarks:
    """As in `Dataset`."""

    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    ambiguities: list[str] = field(default_factory=list)


def without_byproducts(entries: Sequence[Entry], remarks: Remarks) -> list[Entry]:
    """Leave out what labelling tools write beside the labels."""
    paths = {entry.folders for entry in entries}
    folders = {folder for path in paths for folder in path}
    lesser = {folder for folder, better in _LESSER_FOLDERS.items() if better in folders}
    shared = {folder for folder in folders if all(folder in path for path in paths)}

    def is_byproduct(name: str) -> bool:
        return not _PICTURES_OF_RESULTS.isdisjoint(words(name))

    skipped = {
        path
        for path in paths
        if any(is_byproduct(folder) for folder in path if folder not in shared)
        or (lesser.intersection(path[-1:]) and (*path[:-1], _LESSER_FOLDERS[path[-1]]) in paths)
    }
    kept = [e for e in entries if e.folders not in skipped and not is_byproduct(e.stem)]
    if not kept:
        return list(entries)
    if len(kept) < len(entries):
        left_out = sorted(entry.path for entry in set(entries).difference(kept))
        remarks.notes.append(
            f"Skipped as drafts or previews ({len(left_out)}): {listing(left_out, 3)}."
        )
    return kept


def settle_given(matches: list[Match], remarks: Remarks) -> list[Match]:
    """Patterns are taken at their word, as long as they give each case one image per channel."""
    _take_corrections(matches, remarks)
    for match in matches:
        if len({image.tag for image in match.images}) < len(match.images):
            remarks.ambiguities.append(
                f"--images gives one case several images: {listing(e.path for e in match.images)}. "
                "Put {channel} where their names differ if they are its channels, or narrow it."
            )
            return _one_image_each(matches)
    _note_unions(matches, remarks)
    return matches


def settle_guessed(
    matches: list[Match], remarks: Remarks, images_given: bool = False, masks_given: bool = False
) -> list[Match]:
    """Name the channels and the classes, where the names leave no doubt."""
    labelled = [match for match in matches if match.masks]
    if not masks_given:
        _name_classes(labelled)
    _take_corrections(labelled, remarks)
    are_named = images_given and any(image.tag for match in labelled for image in match.images)
    are_several = any(len(match.images) > 1 for match in labelled)
    if are_several and not are_named and not _name_channels(labelled):
        remarks.ambiguities.append(_image_readings(labelled))
        return _one_image_each(matches)
    if not masks_given and (rivals := _rival_masks(labelled)):
        remarks.ambiguities.append(rivals)
    _note_unions(labelled, remarks)
    return matches


def masks_in_disguise(images: Sequence[Entry], remarks: Remarks) -> None:
    """Where nothing is called a mask, offer the files whose names go on from another's."""
    by_stem = grouped(images, lambda image: image.stem)

    def follows_another(entry: Entry) -> bool:
        heads = (entry.stem[: cut.start()] for cut in re.finditer(r"[-_ .]", entry.stem))
        first = min(by_stem[entry.stem], key=lambda each: each.place.holds_masks is not False)
        is_namesake = first is not entry and len(by_stem[entry.stem]) <= _MOST_READINGS
        return (is_namesake and not is_generic(entry.stem)) or any(
            head in by_stem for head in heads
        )

    followers = {entry for entry in images if follows_another(entry)}
    matches = match_by_names(
        [image for image in images if image not in followers],
        [image for image in images if image in followers],
    )[0]
    if matches:
        readings = _lines(_families(matches, of_images=False))
        remarks.doubts.append(f"If some of these are the masks, say which:\n{readings}")


def _take_corrections(matches: Sequence[Match], remarks: Remarks) -> None:
    """A mask that a viewer saved again in its own format takes the place of the first."""
    is_mixed = [len({mask.is_drawn for mask in match.masks}) == 2 for match in matches]
    has_two_sets = sum(is_mixed) == sum(bool(match.masks) for match in matches)
    replaced = []
    for match in matches:
        if len(match.masks) < 2:
            continue
        edited = [mask for mask in match.masks if mask.is_edited and not mask.tag]
        drawn = [mask for mask in match.masks if mask.is_drawn and not mask.tag]
        if not edited and not has_two_sets and drawn and max(match.masks, key=_saved_at) in drawn:
            edited = drawn
        kept = _newest_versions(edited or match.masks)
        replaced += [
            f"{_successor(old, kept).path} for {old.path}" for old in match.masks if old not in kept
        ]
        match.masks = kept
    if replaced:
        remarks.notes.append(corrections_note(replaced))


def corrections_note(replaced: Sequence[str]) -> str:
    return f"Taken as corrections ({len(replaced)}): {listing(replaced, 3)}."


def _newest_versions(masks: Sequence[Entry]) -> list[Entry]:
    """Of one mask in several formats, or saved by Slicer in several places, the last."""
    is_edited = any(mask.is_edited for mask in masks)
    versions = grouped(masks, lambda m: (() if is_edited else m.folders, m.tag, identity(m.stem)))
    kept = []
    for group in versions.values():
        is_resaved = len({mask.suffix.lower() for mask in group}) == len(group)
        if edited := [mask for mask in group if mask.is_edited]:
            group = [max(edited, key=_saved_at)]
        elif is_resaved and not any(mask.is_drawn for mask in group):
            group = [max(group, key=_saved_at)]
        kept += group
    return kept


def _successor(old: Entry, kept: Sequence[Entry]) -> Entry:
    return next((mask for mask in kept if mask.tag == old.tag), kept[0])


def _saved_at(mask: Entry) -> int:
    return mask.source.paths[0].stat().st_mtime_ns


def _note_unions(matches: Sequence[Match], remarks: Remarks) -> None:
    several = [m for m in matches if len({mask.tag for mask in m.masks}) < len(m.masks)]
    if several and not remarks.ambiguities:
        example = " + ".join(mask.path for mask in several[0].masks[:2])
        remarks.notes.append(
            f"Several masks are united in {counted(len(several), 'case')}, such as {example}."
        )


def _one_image_each(matches: Sequence[Match]) -> list[Match]:
    return [Match([image], match.masks) for match in matches for image in match.images]


def _name_channels(matches: Sequence[Match]) -> bool:
    """Tag each image with what sets it apart, and say whether all of that reads as channels."""
    are_channels = True
    for match in matches:
        for image in match.images:
            own = own_tokens(image, match.masks[0])
            numbered = NUMBERED_CHANNEL.fullmatch(image.stem)
            image.tag = numbered[2] if numbered and own == [numbered[2]] else "_".join(own)
            are_channels &= bool(numbered) or any(map(is_modality, own))
        are_channels &= len({image.tag for image in match.images}) == len(match.images)
    return are_channels


def _image_readings(matches: Sequence[Match]) -> str:
    example = max(matches, key=lambda match: len(match.images))
    readings = [matches] if all(image.tag for image in example.images) else []
    families = _families(matches, of_images=True)
    text = _lines([*readings, *families])
    # One of them may be the labels, and the "mask" a field of view.
    for rival in families[1:3]:
        swapped = patterns_of(families[0])[0], patterns_of(rival)[0]
        text += f"\n  {options_text(swapped)}"
    for match in matches:
        for image in match.images:
            image.tag = ""
    return (
        f"{example.masks[0].path} fits several files: {listing(e.path for e in example.images)}. "
        f"They may be channels, or not all images. Say which:\n{text}"
    )


def _name_classes(matches: Sequence[Match]) -> None:
    """Tag the files in a case's own folder of masks, if their names are those of classes."""
    folders = []
    for match in matches:
        plain = [mask for mask in match.masks if not mask.is_edited]
        if plain and all(_is_class_file(mask, match.images[0]) for mask in plain):
            folders.append(plain)
    names = Counter(_class_in(mask) for folder in folders for mask in folder)
    # One name alone may be that of a label map, such as `organs`.
    are_several = len(names) > 1 and (len(folders) == 1 or max(names.values()) > 1)
    are_counted = len(set(map(skeleton, names))) == 1
    if not are_several or (are_counted and not all(name.startswith("class") for name in names)):
        return
    for mask in chain(*folders, (mask for m in matches for mask in m.masks if mask.is_edited)):
        if _class_in(mask) in names:
            mask.tag = _class_in(mask)


def _is_class_file(mask: Entry, image: Entry) -> bool:
    in_own_folder = mask.place.holds_masks and mask.folders != image.folders
    is_inside = mask.place.context == image.place.context[: len(mask.place.context)]
    is_below = mask.place.context[-1:] == (image.stem,)  # as `predict --format per-class` writes
    terms = identity(mask.stem)
    is_named = terms and not terms[0].isdigit() and _RATER_WORDS.isdisjoint(terms)
    is_new = set(terms) - set(identity(image.name())) and not occurs_in(image.stem, mask.stem)
    return bool(
        in_own_folder and (is_inside or is_below) and is_named and is_new and not mask.is_drawn
    )


def _class_in(mask: Entry) -> str:
    """`liver`, also for `liver_mask` and for Slicer's `liver-label`."""
    return re.sub(r"(?i)[-_ .](label|mask|seg)$", "", mask.stem)


def _rival_masks(matches: Sequence[Match]) -> str:
    """A message, unless the masks of each case are instances or hold their own names."""
    several = [
        match for match in matches if len(match.masks) > 1 and not all(m.tag for m in match.masks)
    ]
    is_regular = len(several) == len(matches) > 1 and len({len(m.masks) for m in several}) == 1
    stems = Counter(mask.stem for match in several for mask in match.masks)

    def is_union(match: Match) -> bool:
        if all(mask.source.is_segmentation for mask in match.masks):
            return True
        if len({(mask.folders, mask.suffix) for mask in match.masks}) > 1:
            return False
        own = [own_tokens(mask, match.images[0]) for mask in match.masks]
        if not _RATER_WORDS.isdisjoint(words(" ".join(map(" ".join, own)))):
            return False
        lies_apart = match.masks[0].place.context and match.masks[0].place.holds_masks
        if lies_apart and all(
            stems[mask.stem] == 1 and len(mask.stem) > 15 for mask in match.masks
        ):
            return True  # instances under random names
        kinds = {tuple(w for w in words(mask.stem) if not w.isdigit()) for mask in match.masks}
        return len(kinds) == 1 and not is_regular

    example = next((match for match in several if not is_union(match)), None)
    if example is None:
        return ""
    readings = _families(matches, of_images=False)
    together = []
    if as_classes := _class_patterns(matches, example):
        together.append(f"  {options_text(as_classes)}   (a class for each file)")
    if len({mask.folders for mask in example.masks}) == 1:
        together.append(f"{_lines([several])}   (all united)")
    return (
        f"{example.images[0].path} has several masks: {listing(e.path for e in example.masks)}. "
        "Say which are the labels:\n" + "\n".join([_lines(readings), *together])
    )


def _class_patterns(matches: Sequence[Match], example: Match) -> tuple[str, str] | None:
    """With {class} for the `*` that tells apart those of a case's masks that lie equally deep."""
    depth, count = Counter(len(mask.folders) for mask in example.masks).most_common(1)[0]

    def alike(match: Match) -> list[Entry]:
        return [mask for mask in match.masks if len(mask.folders) == depth and not mask.draw]

    if count < 2 or len(alike(example)) < count:
        return None
    images, masks = patterns_of([Match(m.images, alike(m)) for m in matches if alike(m)])
    for star in re.finditer(r"(?<!\.)\*", masks):
        text = f"{masks[: star.start()]}{{class}}{masks[star.end() :]}"
        readings = map(Pattern(text, "masks", Path()).readings, alike(example))
        if len({fields[0]["class"] for fields in readings if fields}) == count:
            return images, text
    return None


def _families(matches: Sequence[Match], of_images: bool) -> list[list[Match]]:
    """The matches once for each kind of image, or of mask, with only that kind in them."""
    families = defaultdict(list)
    for match in matches[:: max(1, len(matches) // _SAMPLE)]:
        for entry in match.images if of_images else match.masks:
            alone = [replace(entry, tag="")]
            single = Match(alone, match.masks) if of_images else Match(match.images, alone)
            families[kind_of(alone[0], single)].append(single)

    def rank(family: list[Match]) -> tuple[bool, int]:
        return not (of_images and says_image(family[0].images[0].path)), -len(family)

    return sorted(families.values(), key=rank)


def _lines(readings: Sequence[Sequence[Match]]) -> str:
    texts = dict.fromkeys(options_text(patterns_of(each)) for each in readings[:_MOST_READINGS])
    return "\n".join(f"  {text}" for text in texts)
