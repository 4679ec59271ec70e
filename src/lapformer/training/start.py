"""The weights that a run starts from."""

from lapformer.model.store import Model
from lapformer.nn.network import build_network, seeded
from lapformer.training.fine_tuning import inherit_weights
from lapformer.training.losses import Objective
from lapformer.training.plan import Plan
from lapformer.training.settings import Settings

Start = Model


def initial_objective(plan: Plan, settings: Settings, start: Start | None) -> Objective:
    with seeded(settings.seed):
        objective = Objective(build_network(plan.spec.architecture), settings.deep_supervision)
    if start:
        inherit_weights(objective.network, plan.spec, start)
    return objective
