"""Reading predictions and truth as pairs of masks on one grid, and scoring them."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np

from lapformer.data.dataset import Case
from lapformer.data.masks import open_masks
from lapformer.data.meanings import colour_legend
from lapformer.data.presets import NUMBERINGS
from lapformer.io import align_masks
from lapformer.io.image import Geometry, Mask
from lapformer.labels import EVERY_CLASS, Labels, parse_classes, renumber
from lapformer.parallel import cores, ordered_map
from lapformer.scoring import objects
from lapformer.scoring.inputs import Inputs, Pair
from lapformer.scoring.matching import Overlap, ids_in_model, match_classes
from lapformer.scoring.overlap import joint_counts
from lapformer.scoring.results import CaseScores, Results
from lapformer.scoring.rules import Rules
from lapformer.scoring.scorer import score_case

log = logging.getLogger(__name__)


_SAMPLED_CASES = 12  # enough to tell how the two sides number their classes


class MaskPairs:
    """Which classes there are is a fact about all cases, so making this reads every mask once."""

    def __init__(self, inputs: Inputs, rules: Rules) -> None:
        self.inputs, self.rules = inputs, rules
        drawn = [pair.predicted for pair in inputs.pairs if pair.predicted.masks]
        choices = {pair.history.class_choices for pair in inputs.pairs if pair.predicted.masks}
        learned = parse_classes(choices.pop()) if len(choices) == 1 else ()
        # Classes are picked below, on both sides at once; here they only have to be all read.
        options = rules.data.but(classes=(EVERY_CLASS,) if rules.classes or learned else None)
        true_cases = [pair.truth for pair in inputs.pairs]
        self._truth = open_masks(inputs.truth.dataset, true_cases, options)
        truth_of = {pair.predicted.name: pair.truth for pair in inputs.pairs}

        def grid_of(predicted: Case) -> Geometry:
            return self._truth.read(truth_of[predicted.name]).geometry

        self._predicted = open_masks(inputs.predicted.dataset, drawn, options, True, grid_of)
        # True masks that hold just one of a data set's colours would pass for binary ones.
        if not self._truth.labels.is_named and (legend := colour_legend(self._predicted.labels)):
            coloured = replace(inputs.truth.dataset, legend=legend)
            self._truth = open_masks(coloured, true_cases, options)
        for warning in (*self._truth.warnings, *self._predicted.warnings):
            log.warning(warning)
        self.ignore_label = self._truth.labels.ignore

        predicted, stated = self._predicted.labels, self._predicted.has_class_table
        model = inputs.pairs[0].history.labels
        self._moves: dict[int, int] = {}
        if model and not stated and all(pair.history.labels == model for pair in inputs.pairs):
            # Segments and files by class have ids of their own, and leave out what was not found.
            moves = ids_in_model(predicted, model) if drawn else {}
            if moves is not None:
                predicted, stated, self._moves = model, True, moves
        self.matching = match_classes(
            _named(_without(predicted, self.ignore_label), rules.predicted_ids),
            _named(self._truth.labels, rules.truth_ids),
            cache(self._overlap),
            knows_model=stated or rules.predicted_ids is not None,
            protocol=rules.protocol,
            wanted=rules.classes,
            learned=learned,
            trust_ids=rules.trust_ids,
        )

    def read(self, pair: Pair) -> tuple[Mask, Mask]:
        """(predicted, truth), each with the scored classes as its structures."""
        predicted, truth = self._aligned(pair)
        matches = self.matching.matches.values()
        return (
            Mask(
                predicted.array,
                predicted.geometry,
                structures={m.name: m.predicted for m in matches},
            ),
            Mask(truth.array, truth.geometry, structures={m.name: m.truth for m in matches}),
        )

    def score[Scored: Results](self, kind: type[Scored]) -> Scored:
        """Every pair's scores, as `Results` or a subclass."""
        classes, rules = self.matching.classes, self.rules

        def score_pair(pair: Pair) -> CaseScores:
            predicted, truth = self.read(pair)
            settings = classes, rules.protocol, rules.tolerance_mm, self.ignore_label
            return replace(
                score_case(pair.name, predicted, truth, *settings),
                failure=pair.history.failure,
                trained_on=pair.history.trained_on,
                confidence=pair.history.confidence,
                warnings=pair.history.warnings,
            )

        return kind(
            list(self.map(score_pair, self.inputs.pairs)),
            classes,
            rules.protocol,
            self.inputs.without_prediction,
            self.inputs.without_truth,
            self.matching.unpredictable,
            self.matching.unlabelled,
        )

    @staticmethod
    def map[Outcome](work: Callable[[Pair], Outcome], pairs: Iterable[Pair]) -> Iterator[Outcome]:
        """In order, and two at a time: more volumes at once would fill memory."""
        with ThreadPoolExecutor(min(2, cores())) as pool:
            yield from ordered_map(pool, work, pairs, ahead=1)

    def _aligned(self, pair: Pair) -> tuple[Mask, Mask]:
        truth = self._truth.read(pair.truth)
        if pair.predicted.masks:
            predicted = self._predicted.read(pair.predicted)
            predicted = replace(predicted, array=renumber(predicted.array, self._moves))
            if pair.predicted.name in self.inputs.predicted.bare:
                predicted = objects.on_grid_of(predicted, truth)
            elif pair.truth.name in self.inputs.truth.bare:
                truth = objects.on_grid_of(truth, predicted)
            names = pair.predicted.masks[0].source, pair.truth.masks[0].source
            predicted, truth = align_masks(predicted, truth, names, self.rules.data.reading)
        else:
            predicted = Mask(np.zeros_like(truth.array), truth.geometry)
        if (spacing := self.rules.spacing_mm) is not None:
            return objects.with_spacing(predicted, spacing), objects.with_spacing(truth, spacing)
        return predicted, truth

    def _overlap(self) -> Overlap:
        def count(pair: Pair) -> Overlap:
            return joint_counts(*(mask.array for mask in self._aligned(pair)))

        drawn = [pair for pair in self.inputs.pairs if pair.predicted.masks]
        sample = drawn[:: max(1, len(drawn) // _SAMPLED_CASES)]
        total = sum(self.map(count, sample), Counter[tuple[int, int]]())
        return Counter({ids: n for ids, n in total.items() if self.ignore_label not in ids})


def _named(labels: Labels, numbering: str | None) -> Labels:
    if numbering is None:
        return labels
    names: Mapping[int, str] = NUMBERINGS[numbering]
    return replace(labels, names=Labels.of_ids({*labels.names, *names}, names).names, structures={})


def _without(labels: Labels, class_id: int | None) -> Labels:
    """A copy of the truth that is scored as a prediction holds the ignore label too."""
    return replace(labels, names={i: name for i, name in labels.names.items() if i != class_id})
