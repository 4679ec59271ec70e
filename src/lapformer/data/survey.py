"""Reading every case once, to learn what a data set holds and what is wrong with it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from lapformer.data import checks
from lapformer.data.codebook import Codebook, Decoding, make_codebook
from lapformer.data.dataset import GUESSED, Case, Dataset
from lapformer.data.duplicates import Fingerprint, find_duplicates, fingerprint
from lapformer.data.facts import CaseFacts, gather_facts
from lapformer.data.loading import decode, load_case, read_case
from lapformer.data.options import DataOptions
from lapformer.data.threads import read_each
from lapformer.errors import LapformerError, listing
from lapformer.io import ReadOptions, align
from lapformer.io.coding import Evidence, examine
from lapformer.io.image import Image, Mask
from lapformer.labels import Labels

_MOST_NOTES = 5

Measure = Callable[[Image, Mask], Any]


@dataclass(frozen=True, eq=False)
class Survey:
    """What reading a data set showed. Its tables go by case name, for those that could be read.

    Attributes:
        measured: What the caller's `measure` gave, for the cases outside the test split.
        grid_channel: The image file on whose grid most masks lie.
        duplicates: Groups of cases that show the same image.
        errors: What would make the labels wrong.
        doubts: What may be wrong.
        notes: What is only worth knowing.
    """

    facts: dict[str, CaseFacts]
    measured: dict[str, Any]
    codebook: Codebook
    decodings: dict[str, Decoding]
    reading: ReadOptions
    grid_channel: int
    duplicates: tuple[tuple[str, ...], ...]
    errors: tuple[str, ...]
    doubts: tuple[str, ...]
    notes: tuple[str, ...]

    def load(self, case: Case) -> tuple[Image, Mask]:
        return load_case(case, self.decodings[case.name], self.codebook.labels, self.reading)


@dataclass(frozen=True, eq=False)
class _Reading:
    case: Case
    evidence: Evidence
    decoding: Decoding
    facts: CaseFacts
    mask: checks.MaskFacts
    measured: Any
    grid_channel: int
    notes: tuple[str, ...]
    fingerprint: Fingerprint


def survey(
    dataset: Dataset, options: DataOptions, measure: Measure | None = None, suspicious: bool = True
) -> Survey:
    """Read all cases. No fault stops the reading, so that all are reported at once.

    Unless `suspicious`, labels that merely look wrong are no error.
    """
    errors = [*dataset.errors, *dataset.broken]
    reading = options.reading

    alone: dict[str, Codebook] = {}

    def on_its_own(evidence: Evidence) -> tuple[Decoding, Labels]:
        kind = repr(replace(evidence, file=""))  # most masks of a data set say the same
        if kind not in alone:
            alone[kind] = make_codebook([evidence], dataset.legend, options)
        return alone[kind].decodings[0], alone[kind].labels

    def read(case: Case, known: tuple[Decoding, Labels] | None = None) -> _Reading:
        image, stored, channel = read_case(case, reading)
        file = case.masks[0].source
        evidence = examine(stored, file)
        decoding, labels = known or on_its_own(evidence)
        mask = decode(stored, decoding, labels, file)
        mask = align(mask, image.geometry, (file, case.images[channel]), reading)
        facts = gather_facts(image, mask, labels.ignore)
        return _Reading(
            case,
            evidence,
            decoding,
            facts,
            checks.mask_facts(mask.array, facts.class_voxels, labels.ignore, evidence),
            measure(image, mask) if measure and case.split != "test" else None,
            channel,
            image.notes,
            fingerprint(image),
        )

    readings = read_each(read, dataset.cases, errors)
    try:
        codebook = make_codebook([each.evidence for each in readings], dataset.legend, options)
    except LapformerError as error:
        errors.append(str(error))
        ids = {i for each in readings for i in each.facts.class_voxels} - {0}
        labels = Labels.of_ids(ids)
        codebook = Codebook(labels, labels, tuple(each.decoding for each in readings), True)

    # Each mask was decoded on its own evidence. The few that the others overrule are read again.
    decodings = {r.case.name: d for r, d in zip(readings, codebook.decodings, strict=True)}
    overruled = [each.case for each in readings if _is_overruled(each, decodings[each.case.name])]
    again = read_each(lambda c: read(c, (decodings[c.name], codebook.labels)), overruled, errors)
    readings = list({each.case.name: each for each in (*readings, *again)}.values())

    facts = {each.case.name: each.facts for each in readings}
    masks = [each.mask for each in readings]
    tested = {case.name for case in dataset.cases if case.split == "test"}
    stops = [*checks.label_stops(masks, codebook, options), *checks.odd_spacings(facts)]
    doubts = [*dataset.doubts, *_doubts(dataset, readings, codebook.found, options)]
    # Masks that the user has named are trained on, whatever they look like.
    (stops if dataset.layout == GUESSED else doubts).extend(checks.field_of_view(masks, options))
    errors += [*(stops if suspicious else ()), *checks.mixed_inputs(facts, tested)]
    doubts += checks.mixed_modalities(facts, trust_names=dataset.layout == GUESSED)
    doubts += [] if stops else checks.solid_void(masks, codebook, options)
    channels = Counter(each.grid_channel for each in readings)
    return Survey(
        facts,
        {each.case.name: each.measured for each in readings if each.case.name not in tested},
        codebook,
        decodings,
        reading,
        max(channels, key=channels.__getitem__, default=0),
        tuple(find_duplicates({each.case.name: each.fingerprint for each in readings})),
        tuple(errors),
        tuple(doubts),
        tuple(_notes(dataset, readings, codebook.labels)),
    )


def _is_overruled(reading: _Reading, final: Decoding) -> bool:
    own = reading.decoding
    is_cut_alike = reading.evidence.values in (frozenset(), {final.coding.binary_id})
    return final != (replace(own, coding=final.coding) if is_cut_alike else own)


def _doubts(
    dataset: Dataset, readings: Sequence[_Reading], found: Labels, options: DataOptions
) -> Iterator[str]:
    declared = dataset.legend.labels
    present = {i for each in readings for i in each.facts.class_voxels}
    has_own_ids = not declared.names or options.classes
    findings: dict[str, Sequence[object]] = {
        "Masks with no image to match, which are left out": dataset.unpaired,
        "Constant images": [
            r.case.name for r in readings if (r.facts.minimum == r.facts.maximum).all()
        ],
        "Classes in the masks that are not declared": [
            name
            for name, ids in found.regions.items()
            if not has_own_ids and not declared.ids_of(name) and present.intersection(ids)
        ],
    }
    yield from _listed(findings)


def _notes(dataset: Dataset, readings: Sequence[_Reading], labels: Labels) -> Iterator[str]:
    present = {i for each in readings for i in each.facts.class_voxels}
    unlabelled = {0, labels.ignore}
    yield from _listed(
        {
            "Empty masks": [
                r.case.name for r in readings if set(r.facts.class_voxels) <= unlabelled
            ],
            "Images with NaN or infinite values": [
                r.case.name for r in readings if not r.facts.finite
            ],
            "Declared classes that no mask has": [
                name for name, ids in labels.regions.items() if present.isdisjoint(ids)
            ],
        }
    )
    for messages in (dataset.notes, [note for each in readings for note in each.notes]):
        skips = [message for message in messages if message.startswith("Skipped")]
        others = [message for message in messages if not message.startswith("Skipped")]
        for kind in (others, skips):
            yield from kind[:_MOST_NOTES]
            if len(kind) > _MOST_NOTES:
                yield f"… and {len(kind) - _MOST_NOTES} more such notes."


def _listed(findings: dict[str, Sequence[object]]) -> Iterator[str]:
    yield from (
        f"{what} ({len(items)}): {listing(items)}." for what, items in findings.items() if items
    )
