"""Finding each mask's images from the names alone."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, cached_property

from lapformer.data.layouts.entries import Entry, Match
from lapformer.data.names import (
    NUMBERED_CHANNEL,
    folded,
    identity,
    is_generic,
    is_modality,
    says_mask,
    skeleton,
    split_named,
    tokens,
    unpadded_identity,
)
from lapformer.groups import collected, grouped
from lapformer.io import drawn_on

MOST_CHANNELS = 16

Key = tuple[str, ...]


def match_by_names(
    images: Sequence[Entry], masks: Sequence[Entry]
) -> tuple[list[Match], list[Entry]]:
    """(the images that have masks, the masks that have no image).

    A match may hold several images and several masks. What those are is for the caller to decide.
    """
    index = _Index(images, masks)
    matches: dict[Entry, Match] = {}
    lone = list(masks)
    for owners_of in (index.referred_to, index.same_name, index.similar_name, index.same_stem):
        waiting, lone = lone, []
        taken = {image for match in matches.values() for image in match.images}
        for mask in waiting:
            owners = owners_of(mask)
            owners = [image for image in owners if image not in taken] or owners
            if owners:
                matches.setdefault(owners[0], Match(owners)).masks.append(mask)
            else:
                lone.append(mask)
    _add_companions(list(matches.values()), images, index)
    return list(matches.values()), lone


def own_tokens(entry: Entry, other: Entry) -> list[str]:
    """What an image's path says and its mask's does not, or the reverse: a channel or a class."""
    theirs = {folded(token) for token in tokens("/".join([*other.folders, other.stem]))}
    same_case = {unpadded_identity(token) for token in theirs}
    # `CT.nii` is the channel CT, also in a folder `PET-CT` that it shares with its mask.
    apart = [folder for folder in other.folders if folder not in entry.folders]
    modalities = _modalities_in(entry.stem) - _modalities_in("/".join([*apart, other.stem]))

    def is_own(token: str) -> bool:
        is_new = folded(token) not in theirs and identity(token) and not split_named(token)
        return bool(is_new) and (token.isdigit() or unpadded_identity(token) not in same_case)

    ours = tokens(entry.stem if modalities else "/".join([*entry.place.context, entry.stem]))
    return [token for token in dict.fromkeys(ours) if folded(token) in modalities or is_own(token)]


class _Index:
    """The images under each way of reading their names, worked out when first needed."""

    def __init__(self, images: Sequence[Entry], masks: Sequence[Entry]) -> None:
        self.images, self.masks = images, masks
        self.series = {entry.source: entry for entry in images if entry.source.format == "dicom"}
        self.key = cache(self._key)
        self.by = cache(lambda key: grouped(images, key))
        self.shared_terms = cache(self._shared_terms)
        self._mask_set = set(masks)

    def referred_to(self, mask: Entry) -> list[Entry]:
        """What a DICOM segmentation or an annotation file says itself."""
        if mask.source.is_segmentation and self.series:
            found = [self.series[each] for each in drawn_on(mask.source, list(self.series))]
            return _nearest(found, mask.folders)
        if not mask.wanted:
            return []
        *folders, name = folded(mask.wanted).replace("\\", "/").split("/")
        found = self.by(_file_name).get(name) or self.by(_stem).get(name.rpartition(".")[0], [])

        def folders_in_common(image: Entry) -> int:
            return len(set(folders) & set(map(folded, image.folders)))

        best = max(map(folders_in_common, found), default=0)
        return _nearest([each for each in found if folders_in_common(each) == best], mask.folders)

    def same_name(self, mask: Entry) -> list[Entry]:
        for key in (_full_name, _identity, self.key):
            if found := self._fitting(mask, self.by(key).get(key(mask), [])):
                return found
        return []

    def similar_name(self, mask: Entry) -> list[Entry]:
        """`CT_mask` does not fall to `PET_image` just because its own image is missing."""
        own = _modalities(mask)
        own = own and own & self._image_modalities  # `vertebrae_T1` is no sequence beside CT
        for images in self._similar(mask):
            fitting = [
                image
                for image in self._fitting(mask, images)
                if not own or not _modalities(image) or own <= _modalities(image)
            ]
            if fitting:
                return fitting
        return []

    def same_stem(self, mask: Entry) -> list[Entry]:
        """Whatever their folders are called, if no other image or mask has that numbered name."""
        stem = _stem_identity(mask)
        found = self.by(_stem_identity).get(stem, [])
        is_unique = len(found) == self._mask_stems[stem] == 1 and any(map(str.isdigit, stem))
        return self._fitting(mask, found) if is_unique and _is_apart(found[0], mask) else []

    @cached_property
    def _mask_stems(self) -> Counter[Key]:
        return Counter(map(_stem_identity, self.masks))

    @cached_property
    def _image_modalities(self) -> set[str]:
        return {modality for image in self.images for modality in _modalities(image)}

    def _similar(self, mask: Entry) -> Iterator[list[Entry]]:
        key = self.key(mask)
        yield self.by(self.without_modalities).get(self.without_modalities(mask), [])
        # The mask's name goes on: `a_mask_1`, `21_manual1`, `a/segmentations/liver`.
        for length in range(len(key) - 1, 0, -1):
            is_own_number = all(word.isdigit() for word in key[length:])
            if not is_own_number or _is_numbered_mask(mask):
                yield self.by(self.key).get(key[:length], [])
        # The images' names go on: `a_t1`, `a_0000`.
        yield self.extending(key, any_number=not identity(mask.stem))
        # They share only their folder: `p1/t2.nii` and `p1/tumour_mask.nii`.
        neighbours = self.by(self.context).get(self.context(mask), [])
        if len(neighbours) <= MOST_CHANNELS:
            is_alone = not identity(mask.stem) and len(neighbours) == 1
            are_generic = all(is_generic(image.stem) for image in neighbours)
            is_counted = any(_differ_in_number(image, mask) for image in neighbours)
            if (self.context(mask) or is_alone or are_generic) and not is_counted:
                yield neighbours

    def extending(self, key: Key, any_number: bool = False) -> list[Entry]:
        """Images whose names go on from `key`. A further number is usually another case's."""
        found = self._prefixes.get(key, []) if key else []
        if len(found) > MOST_CHANNELS:
            return []
        return [
            image
            for image in found
            if any_number
            or NUMBERED_CHANNEL.fullmatch(image.stem)
            or not self.key(image)[len(key)].isdigit()
        ]

    @cached_property
    def _prefixes(self) -> dict[Key, list[Entry]]:
        keyed = ((self.key(image), image) for image in self.images)
        return collected((key[:n], image) for key, image in keyed for n in range(1, len(key)))

    def context(self, entry: Entry) -> tuple[str, ...]:
        """The folders that mean something on the other side too; not `labels/final` or `t1/`."""
        is_mask = entry in self._mask_set
        return tuple(
            folder
            for folder in entry.place.context
            if unpadded_identity(folder) in self.shared_terms(not is_mask)
            or (not is_mask and folder[-1].isdigit() and not is_modality(folder))
        )

    def without_modalities(self, entry: Entry) -> Key:
        rest = (
            token for token in tokens(entry.name(self.context(entry))) if not is_modality(token)
        )
        return self._telling("_".join(rest), entry)

    def _key(self, entry: Entry) -> Key:
        return self._telling(entry.name(self.context(entry)), entry)

    def _telling(self, name: str, entry: Entry) -> Key:
        """Without the words of its split, and of all images: `21_training.tif` is just case 21."""
        return tuple(
            word
            for word in unpadded_identity(name)
            if word.isdigit()
            or not (
                word in self._in_every_name or (entry.split and split_named(word) == entry.split)
            )
        )

    @cached_property
    def _in_every_name(self) -> set[str]:
        names = [set(identity(image.name())) for image in self.images]
        return set.intersection(*names) if len(names) > 1 else set()

    def _shared_terms(self, of_masks: bool) -> set[Key]:
        entries = self.masks if of_masks else self.images
        names = {name for entry in entries for name in (*entry.place.context, entry.stem)}
        return set(map(unpadded_identity, names))

    def _fitting(self, mask: Entry, images: list[Entry]) -> list[Entry]:
        """Those of the mask's split. One folder of masks may also serve every split."""
        if len(images) > MOST_CHANNELS or (mask.wanted and mask.source.format == "coco"):
            return []
        if mask.source.is_segmentation:  # it has already said that it belongs to no series here
            images = [image for image in images if image.source.format != "dicom"]
        same = [image for image in images if image.split == mask.split]
        return same or [image for image in images if None in (image.split, mask.split)]


def _add_companions(matches: list[Match], images: Sequence[Entry], index: _Index) -> None:
    """Add the images that go with a matched one in most cases: a channel, or a mask in disguise."""
    taken = {image for match in matches for image in match.images}
    if len(taken) == len(images):
        return
    companions = []
    for match in matches:
        first, mask = match.images[0], match.masks[0]
        if not (mask.source.is_segmentation or mask.wanted):
            key = index.key(first)
            if key[: len(index.key(mask))] == index.key(mask):
                key = index.key(mask)
            for image in (*index.by(index.key).get(key, []), *index.extending(key)):
                if image not in taken and image.split == first.split:
                    companions.append((match, image, tuple(own_tokens(image, mask))))
    counts = Counter(tag for _, _, tag in companions)
    for match, image, tag in companions:
        if 2 * counts[tag] >= len(matches) and "unlabel" not in folded(image.path):
            match.images.append(image)


def _nearest(images: list[Entry], folders: Sequence[str]) -> list[Entry]:
    """Those that share the most folders with a file."""

    def nearness(image: Entry) -> int:
        return sum(ours == theirs for ours, theirs in zip(image.folders, folders, strict=False))

    best = max(map(nearness, images), default=0)
    return [image for image in images if nearness(image) == best]


def _modalities(entry: Entry) -> set[str]:
    return _modalities_in(entry.name())


def _modalities_in(name: str) -> set[str]:
    return {folded(token) for token in tokens(name) if is_modality(token)}


def _is_numbered_mask(mask: Entry) -> bool:
    """The number counts masks, and not slices: `a_mask_1`, or `a/masks/1`."""
    head = re.sub(r"\d+\D*$", "", mask.stem)
    follows_mask_word = bool(identity(head)) and says_mask("".join(tokens(head)[-1:]))
    return follows_mask_word or (bool(mask.place.context) and not identity(head))


def _differ_in_number(image: Entry, mask: Entry) -> bool:
    ours, theirs = (" ".join(unpadded_identity(entry.stem)) for entry in (image, mask))
    return ours != theirs and skeleton(ours) == skeleton(theirs)


def _is_apart(image: Entry, mask: Entry) -> bool:
    """Their folders are of different kinds, and not those of two patients, `p1` and `p2`."""
    return list(map(skeleton, image.place.context)) != list(map(skeleton, mask.place.context))


def _stem_identity(entry: Entry) -> Key:
    return identity(entry.stem)


def _full_name(entry: Entry) -> str:
    return folded(entry.name())


def _identity(entry: Entry) -> Key:
    return identity(entry.name())


def _file_name(entry: Entry) -> str:
    return folded(entry.stem + entry.suffix)


def _stem(entry: Entry) -> str:
    return folded(entry.stem)
