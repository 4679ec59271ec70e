"""Which classes are scored, and which id stands for each of them on either side."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from lapformer.data.presets import SYNAPSE_CLASSES, TRANSUNET_CLASSES
from lapformer.errors import LapformerError, listing
from lapformer.io.image import Mask

log = logging.getLogger(__name__)

NUMBERINGS: dict[str, dict[int, str]] = {"synapse": SYNAPSE_CLASSES, "transunet": TRANSUNET_CLASSES}
_WHITE = {1, 255, 65535}  # the one class of a binary mask, at each bit depth
_PLACEHOLDER = re.compile(r"(class|label|segment)?[ _-]?\d+|foreground", re.IGNORECASE)


def name_key(name: str) -> str:
    """Equal for "Left kidney" and "kidney_left", and for "gall bladder" and "gallbladder"."""
    words = re.findall(r"[^\W_]+|[+]", name.casefold().replace("oesoph", "esoph"))
    return "".join(sorted(words, key=lambda word: word in ("left", "right"))) or name


@dataclass
class Survey:
    """What the two sets of masks hold, all cases together."""

    overlap: Counter[tuple[int, int]] = field(default_factory=Counter)  # by (predicted, true) id
    predicted_names: dict[int, str] = field(default_factory=dict)
    truth_names: dict[int, str] = field(default_factory=dict)

    def sizes(self, side: int) -> Counter[int]:
        """Voxels by foreground id, in the predictions (0) or the truth (1)."""
        sizes: Counter[int] = Counter()
        for ids, count in self.overlap.items():
            sizes[ids[side]] += count
        del sizes[0]
        return sizes

    def forget(self, ignore_label: int) -> None:
        """Drop the voxels that count for nothing, and their id as a class."""
        self.overlap = Counter({k: n for k, n in self.overlap.items() if ignore_label not in k})
        for names in (self.predicted_names, self.truth_names):
            names.pop(ignore_label, None)


@dataclass(frozen=True)
class Matching:
    """The classes to score, in the truth's ids, and the predicted id of each."""

    classes: dict[int, str]
    predicted_ids: dict[int, int]


def match_classes(
    survey: Survey, protocol: str, wanted: Sequence[str] = (), trust_ids: bool = False
) -> Matching:
    """Match by name where both sides have names, and by id elsewhere.

    `wanted` holds names, true ids, or "id=name"; `trust_ids` matches by id whatever speaks against.
    """
    said, meant = _real_names(survey.predicted_names), _real_names(survey.truth_names)
    if list(meant) == [1] and list(survey.sizes(1)) == [255]:  # declared as 1, and drawn in white
        meant = {255: meant[1]}
    said_ids = set(survey.predicted_names) or set(survey.sizes(0))
    meant_ids = set(survey.sizes(1)) | set(meant)
    if protocol == "synapse" and not trust_ids:
        said, meant = _recognise_synapse(survey, said, meant)

    by_name = bool(said and meant and not trust_ids)
    if by_name:
        pairs = _pair_by_name(said, meant)
    elif len(said_ids) == len(meant_ids) == 1 and said_ids | meant_ids <= _WHITE:
        pairs = {min(meant_ids): min(said_ids)}
    else:
        ids = said_ids if survey.predicted_names else said_ids | meant_ids
        pairs = {class_id: class_id for class_id in ids or {1}}
    classes = {
        true: said.get(i)
        or meant.get(true)
        or survey.predicted_names.get(i)
        or _unnamed(true, pairs)
        for true, i in sorted(pairs.items())
    }

    if wanted:
        classes, pairs = _pick(wanted, classes, pairs, said, by_id=not by_name)
    elif protocol == "synapse":
        classes = _papers_organs(classes)
    elif unscored := sorted(set(survey.sizes(1)) - set(classes)):
        left_out = listing([meant.get(i, str(i)) for i in unscored])
        log.info("Not scored, since the predictions have no such class: %s.", left_out)
    elif never := [name for i, name in classes.items() if pairs[i] not in said_ids]:
        log.warning("Never predicted, so scored as missed: %s. See --classes.", listing(never))
    if not (by_name or trust_ids):
        _check_correspondence(survey, {t: pairs[t] for t in classes if pairs[t] in said_ids})
    return Matching(classes, {true: pairs[true] for true in classes})


def adopt_names(mask: Mask, known: dict[int, str]) -> Mask:
    """Add a file's names to those of its set, and renumber it where it differs from earlier files.

    Editors number segments in the order they were drawn, so one organ's id can vary by file.
    """
    ids = {name_key(name): class_id for class_id, name in known.items()}
    moves = {}
    for own, name in mask.names.items():
        if own in known and name_key(known[own]) == name_key(name):
            continue
        taken = [*known, *mask.names]
        moves[own] = ids.get(name_key(name)) or (max(taken) + 1 if own in known else own)
        known.setdefault(moves[own], name)
    return renumber(mask, moves)


def renumber(mask: Mask, moves: dict[int, int]) -> Mask:
    """Give some ids new numbers; the others keep theirs."""
    if all(old == new for old, new in moves.items()):
        return mask
    table = np.arange(max(int(mask.array.max()), *moves) + 1)
    table[list(moves)] = list(moves.values())
    return Mask(table.astype(np.min_scalar_type(table.max()))[mask.array], mask.geometry)


def _unnamed(class_id: int, pairs: dict[int, int]) -> str:
    return "foreground" if len(pairs) == 1 and class_id in _WHITE else f"class {class_id}"


def _real_names(names: dict[int, str]) -> dict[int, str]:
    """No names, if they only repeat the ids."""
    return {} if all(map(_PLACEHOLDER.fullmatch, names.values())) else names


def _pair_by_name(said: dict[int, str], meant: dict[int, str]) -> dict[int, int]:
    true_ids = {name_key(name): class_id for class_id, name in meant.items()}
    pairs = {true_ids[name_key(name)]: i for i, name in said.items() if name_key(name) in true_ids}
    if not pairs:
        raise LapformerError(
            f"The predictions ({listing(list(said.values()))}) and the truth "
            f"({listing(list(meant.values()))}) name no class alike. --trust-ids matches by id."
        )
    if unknown := [name for i, name in said.items() if i not in pairs.values()]:
        log.warning("Not scored, since the truth names no such class: %s.", listing(unknown))
    return pairs


def _pick(
    wanted: Sequence[str],
    classes: dict[int, str],
    pairs: dict[int, int],
    said: dict[int, str],
    by_id: bool,
) -> tuple[dict[int, str], dict[int, int]]:
    true_ids = {name_key(name): class_id for class_id, name in classes.items()}
    predicted_ids = {name_key(name): class_id for class_id, name in said.items()}
    picked, pairs = {}, dict(pairs)
    for item in wanted:
        numbered = re.fullmatch(r"\s*0*([1-9]\d{0,8})\s*(?:=\s*(.*\S)\s*)?", item)
        true = int(numbered[1]) if numbered else true_ids.get(name_key(item))
        name = numbered and numbered[2]
        if true and name and name_key(name) in predicted_ids:
            pairs[true] = predicted_ids[name_key(name)]
        if not true or not (true in pairs or by_id):
            choices = listing([f"{i}={name}" for i, name in classes.items()], 14)
            raise LapformerError(f"--classes: there is no class {item!r}. There are {choices}.")
        pairs.setdefault(true, true)
        picked[true] = name or classes.get(true, f"class {true}")
    if len({pairs[true] for true in picked}) < len(picked):
        raise LapformerError("--classes matches one predicted class to two ids of the truth.")
    return dict(sorted(picked.items())), pairs


def _recognise_synapse(
    survey: Survey, said: dict[int, str], meant: dict[int, str]
) -> tuple[dict[int, str], dict[int, str]]:
    """Name the organs of a side that has no names, if its ids are one of the two numberings."""
    # Every Synapse scan has all eight organs, or all but the gallbladder.
    ids = set(survey.sizes(1))
    for title, names in NUMBERINGS.items():
        organs = {i for i, name in names.items() if name in TRANSUNET_CLASSES.values()}
        if not meant and {i for i in organs if names[i] != "gallbladder"} <= ids <= set(names):
            log.info("The truth is taken to have the %s ids.", title)
            meant = names
    if not said and meant in NUMBERINGS.values():

        def agreement(title: str) -> tuple[int, bool]:
            names = NUMBERINGS[title]
            hits = (n for (i, t), n in survey.overlap.items() if names.get(i, 0) == meant.get(t))
            return sum(hits), names == meant

        title = max(NUMBERINGS, key=agreement)
        log.info("The predictions are taken to have the %s ids.", title)
        said = {i: name for i, name in NUMBERINGS[title].items() if name in meant.values()}
    return said, meant


def _papers_organs(classes: dict[int, str]) -> dict[int, str]:
    paper = {name_key(name): name for name in TRANSUNET_CLASSES.values()}
    organs = {i: paper[name_key(name)] for i, name in classes.items() if name_key(name) in paper}
    if len(organs) < len(paper):
        log.warning("These are not the paper's eight organs, so its tables do not compare.")
        return classes
    return organs


def _check_correspondence(survey: Survey, pairs: dict[int, int]) -> None:
    """Refuse ids of which most lie well on another true class, and hardly on their own.

    A bad model misses its targets, or confuses a few; it does not hit most of the others.
    """
    said, meant = survey.sizes(0), survey.sizes(1)
    astray = []
    for true, i in pairs.items():
        dice = {t: 2 * survey.overlap[i, t] / (said[i] + size) for t, size in meant.items()}
        best = max(dice, key=dice.__getitem__, default=true)
        if dice.get(best, 0) > max(0.3, 10 * dice.get(true, 0)):
            astray.append(f"predicted {i} lies on true {best}")
    if 2 * len(astray) > len(pairs):
        raise LapformerError(
            f"The two sides number their classes differently: {listing(astray, 3)}.\n"
            "Say how with --truth-ids or --predicted-ids (synapse, transunet) or with "
            "--classes 6=liver, or score as they are with --trust-ids."
        )
    if astray:
        log.warning("Check the class ids: %s.", listing(astray))
