"""One id for each class that masks name, and for each combination of such classes."""

from collections.abc import Mapping, Sequence

from lapformer.data.meanings import Meanings
from lapformer.errors import LapformerError, listing
from lapformer.labels import MAX_ID, Choice, Labels, is_ignored, name_key

Members = frozenset[str]  # the `name_key` of each structure that a voxel belongs to


def join_names(
    files: list[Meanings], declared: Labels, choices: Sequence[Choice], background: int
) -> tuple[Labels, dict[Members, int]]:
    """The names of all ids, and the id of each combination of names."""
    spelling = {name_key(name): name for name in declared.regions}
    members_of = {
        i: members_named([name for name, ids in declared.regions.items() if i in ids])
        for i in declared.names
    }
    values_of: dict[Members, dict[int, str]] = {}  # with a file that uses each value
    colours: set[Members] = set()
    for file in files:
        for value, names in file.names.items():
            values_of.setdefault(members_named(names), {}).setdefault(value, file.file)
            colours.update([members_named(names)] if file.is_coloured else [])
            for name in names:
                spelling.setdefault(name_key(name), name)

    id_of = {members: i for i, members in reversed(members_of.items())}
    bare = {i for file in files for i in file.ids.values()} - {background}
    for choice in choices:  # `--classes 200=myocardium` tells which bare id has that name
        if (i := choice.class_id) in bare and members_named(
            [choice.name]
        ) in values_of.keys() - id_of:
            assert i is not None
            id_of[members_named([choice.name])], members_of[i] = i, members_named([choice.name])
    new = {m: values for m, values in values_of.items() if m not in id_of and m not in colours}
    has_ids = not any(file.by_name for file in files)
    is_all_new = declared.names and len(new) == len(values_of) and not bare
    if is_all_new and has_ids and _is_one_numbering(new):
        # No mask uses any declared name, so theirs are other words for the same ids.
        own_ids = {members: min(values) for members, values in new.items()}
        if not members_of.keys().isdisjoint(own_ids.values()):
            return declared, id_of | own_ids

    # An id that a file leaves unnamed beside its names is none of those.
    settled = {*members_of, *(i for file in files if file.names for i in file.ids.values())}
    id_of |= _ids_among_bare(new, bare - settled, settled, spelling, has_ids)
    taken = {0, background, *bare, *members_of, *id_of.values()}
    for members in sorted(values_of, key=lambda m: (len(m), sorted(m) if m in colours else [])):
        if members in id_of:
            continue
        # A class keeps the value that its first file has for it, if no other has taken that.
        wanted = _grey_level(members) if members in colours else next(iter(values_of[members]))
        may_be_zero = background and 0 not in bare and members not in colours
        if wanted in taken and not (wanted == 0 and may_be_zero):
            wanted = next(i for i in range(1, MAX_ID) if i not in taken)
        id_of[members] = wanted
        taken.add(wanted)
    members_of = {i: members for members, i in id_of.items()} | members_of
    regions = {
        name: [i for i, members in members_of.items() if key in members]
        for key, name in spelling.items()
    }
    return Labels.of_regions({name: ids for name, ids in regions.items() if ids}), id_of


def _ids_among_bare(
    named: Mapping[Members, dict[int, str]],
    bare: set[int],
    taken: set[int],
    spelling: Mapping[str, str],
    has_ids: bool,
) -> dict[Members, int]:
    """Where some masks name their classes and others only number them, which goes with which."""
    single = {m: values for m, values in named.items() if len(m) == 1 and not is_ignored(min(m))}
    if not bare or not single:
        return {}
    if len(bare) == len(single) == 1:
        return dict.fromkeys(single, min(bare))
    ids = {members: min(values) for members, values in single.items()}
    own = set(ids.values())
    if has_ids and _is_one_numbering(single) and (own <= bare or bare <= own):
        return {members: i for members, i in ids.items() if i not in taken}
    names = [spelling[min(members)] for members in single]
    example = next(file for files in single.values() for file in files.values())
    raise LapformerError(
        f"{example} names its classes ({listing(names)}), "
        f"and other masks only number theirs ({listing(sorted(bare))}), differently. Say which is "
        f'which, as in --classes "{min(bare)}={names[0]}".'
    )


def _is_one_numbering(named: Mapping[Members, Mapping[int, str]]) -> bool:
    values = [value for each in named.values() for value in each]
    return len(named) == len(values) == len(set(values))


def _grey_level(colour: Members) -> int:
    """Greys keep their level as their id, so that white is 255. Other colours have none: 0."""
    (name,) = colour
    if name == "white":
        return 255
    return int(name[:2], 16) if len(name) == 6 and name[:2] == name[2:4] == name[4:] else 0


def members_named(names: Sequence[str]) -> Members:
    return frozenset(map(name_key, names))
