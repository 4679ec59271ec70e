"""`train`: from a folder of labelled images to a finished run."""

import logging
import time
from contextlib import nullcontext
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import torch

from lapformer.data.labelled import LabelledData
from lapformer.errors import LapformerError
from lapformer.files import Location, as_path
from lapformer.hardware import choose_device
from lapformer.model.onnx_graph import weightless_graph
from lapformer.model.segmenter import Segmenter
from lapformer.model.store import Model, open_model
from lapformer.nn.architecture import SIZES, Design
from lapformer.parallel import rank_and_world
from lapformer.report.model_card import write_model_card
from lapformer.training import provenance
from lapformer.training.budget import Budget
from lapformer.training.cache import Cache, build_cache
from lapformer.training.distributed import process_group, wait_for_all
from lapformer.training.keywords import Keywords
from lapformer.training.loop import fit
from lapformer.training.memory import fitted_to
from lapformer.training.plan import Plan
from lapformer.training.planner import make_plan, open_training_data
from lapformer.training.run_folder import Position, Run
from lapformer.training.settings import BUDGETS, Settings, read_settings
from lapformer.training.start import Start, choose_start
from lapformer.training.stepper import Stepper
from lapformer.training.validation import Validation

log = logging.getLogger(__name__)


def train(
    data: Location,
    out: Location,
    config: Location | None = None,
    *,
    started: float | None = None,
    **given: Unpack[Keywords],
) -> Run:
    """Train on the data set at `data`, or continue the run that is in `out`.

    Args:
        config: A TOML file of settings. Keywords override it.
        started: The `time.monotonic()` from which minutes count. Default: now.
        **given: The flags of `lapformer train --help`.
    """
    started = started or time.monotonic()
    run = Run(as_path(out, "out"))
    run.check_is_ours()
    settings = resolve_settings(run, config, dict(given))
    if run.has_begun:
        run.check_settings(settings)
    device = choose_device(settings.device)
    writes = rank_and_world()[0] == 0
    teacher = open_model(settings.teacher) if settings.teacher and not run.is_finished else None

    splits = run.plan.cases if run.has_begun else None
    labelled = open_training_data(as_path(data, "data"), settings, splits)
    if run.has_begun:
        run.check_data(labelled)
    if run.is_finished:
        log.info("%s is finished already, and is left as it is.", run.folder)
        return run

    start = None
    if writes and not run.has_begun:  # other ranks get their weights from this one
        asked = time.monotonic()
        start = choose_start(labelled, settings)
        started += time.monotonic() - asked  # a download is not paid for with training time

    with run.locked() if writes else nullcontext():
        with process_group(device):
            plan, cache = _prepare(run, labelled, settings, device, start, teacher)
            stepper = Stepper(cache, plan, settings, device, start, teacher)
            position = Position()
            if run.has_begun:
                state, position = run.load_checkpoint()
                stepper.restore(state)
                log.info("Resuming from step %d.", position.step)
            budget = Budget(plan, labelled, position, started)
            fit(stepper, run, budget, position, settings.checkpoint_seconds)
        if writes:
            facts = provenance.finished(plan, device, position.step, budget.seconds())
            spec = plan.spec.but(provenance=plan.spec.provenance | facts)
            model = Model(spec, stepper.model_weights(), weightless_graph(spec.architecture))
            del stepper
            _finish(run, model, labelled, settings, budget)
    return run


def resolve_settings(run: Run, config: Location | None, given: dict[str, Any]) -> Settings:
    """Keywords, over the TOML file, over the defaults."""
    values = read_settings(as_path(config, "config")) if config else {}
    given = {k: str(Path(v)) if isinstance(v, PathLike) else v for k, v in given.items()}
    given = {name: value for name, value in given.items() if value is not None}
    if any(budget in given for budget in BUDGETS):
        values = {name: value for name, value in values.items() if name not in BUDGETS}
    values |= given
    if run.has_begun:  # its defaults may have come from another version, or from its parent
        return Settings.resolve(run.defaults(values) | values)
    settings = Settings.resolve(values)
    return _with_parents_design(settings, values) if settings.from_model else settings


def _with_parents_design(settings: Settings, values: dict[str, Any]) -> Settings:
    parent = open_model(values["from_model"]).spec
    design = parent.architecture.model_dump(include=set(Design.model_fields))
    asked = values.keys() | (SIZES[values["size"]].keys() if "size" in values else set())
    for name in design:
        if name in asked and getattr(settings, name) != design[name]:
            raise LapformerError(
                f"--from keeps that model's network, which has {name} {design[name]}. "
                f"Leave out --{(name if name in values else 'size').replace('_', '-')}."
            )
    size = next((size for size, named in SIZES.items() if named.items() <= design.items()), "small")
    return Settings.resolve({"size": size} | values | design)


def _prepare(
    run: Run,
    data: LabelledData,
    settings: Settings,
    device: torch.device,
    start: Start | None,
    teacher: Model | None,
) -> tuple[Plan, Cache]:
    """Rank 0 plans and fills the cache; the other ranks then find both ready."""
    rank, world = rank_and_world()
    folder = Path(settings.cache or run.own_cache)
    cache = None
    if rank == 0:
        if run.has_begun:
            run.save_plan(fitted_to(device, run.plan, settings))
            cache = build_cache(data, run.plan.spec, folder)
        else:
            plan, cache = make_plan(data, settings, device, folder, start, teacher)
            run.begin(settings, plan, data)
        for title, text in (_described(run, data, settings) | {"Device": str(device)}).items():
            log.info("%-13s %s", title, text)
    wait_for_all()
    plan = run.plan
    if plan.batch_size % world:
        raise LapformerError(f"A batch of {plan.batch_size} cannot be shared by {world} processes.")
    return plan, cache or build_cache(data, plan.spec, folder)


def _described(run: Run, data: LabelledData, settings: Settings) -> dict[str, str]:
    return {"Layout": data.layout, "Patients": data.patients} | run.plan.describe(settings)


def _finish(run: Run, model: Model, data: LabelledData, settings: Settings, budget: Budget) -> None:
    model.save(run.model)
    # The model's names may be its parent's.
    data = replace(data, labels=replace(model.spec.labels, ignore=data.labels.ignore))
    validation = Validation.of(Segmenter([model], settings.device, settings.precision), data)
    replace(model, spec=validation.spec).save(run.model)
    validation.write(run, _described(run, data, settings))
    scores = validation.evaluation
    write_model_card(run.model, validation.spec, scores, run.folder / "methods.md")
    run.finish(
        {
            "steps": model.spec.provenance["steps"],
            "seconds": round(budget.seconds(), 1),
            "validation": scores.to_json() if scores else None,
        }
    )
