"""A run on disk: its settings, plan, checkpoint and model, and the lock that guards them."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import tomli_w
from filelock import FileLock, Timeout
from safetensors import SafetensorError
from torch import Tensor

from lapformer import files
from lapformer.data.labelled import LabelledData
from lapformer.errors import LapformerError, listing
from lapformer.labels import is_placeholder
from lapformer.model.store import IN_RUN
from lapformer.nn.architecture import Design
from lapformer.training.plan import Plan
from lapformer.training.settings import Machine, Settings, read_settings

CURVE_COLUMNS = ("step", "seconds", "loss", "learning_rate")


@dataclass
class Position:
    """How far a run has come. With the seed, `step` is also the sampler's and the random state."""

    step: int = 0
    seconds: float = 0.0
    progress: float = 0.0
    curves: list[list[float]] = field(default_factory=list)


class Run:
    """A training run's folder. It can be passed wherever a model is asked for."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.model = self.folder / IN_RUN
        self.curves = self.folder / "curves.csv"
        self.own_cache = self.folder / ".lapformer-cache"
        self._settings = self.folder / "settings.toml"
        self._plan = self.folder / "plan.json"
        self._checkpoint = self.folder / "checkpoint.safetensors"
        self._result = self.folder / "result.json"

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    @property
    def has_begun(self) -> bool:
        """Before its first checkpoint a run holds nothing worth keeping, and may start anew."""
        return self._checkpoint.exists() or self.is_finished

    @property
    def is_finished(self) -> bool:
        return self._result.exists()

    @property
    def result(self) -> dict[str, Any]:
        """A finished run's `steps`, `seconds`, and `validation` scores as `evaluate` gives them."""
        return json.loads(self._result.read_bytes())

    @property
    def settings(self) -> Settings:
        return Settings.resolve(read_settings(self._settings))

    def defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The settings that it took without being told, and so keeps without being told."""
        names = {"size", *Design.model_fields} if given.get("from_model") else {"size"}
        return self.settings.model_dump(include=names, exclude_none=True)

    @property
    def plan(self) -> Plan:
        try:
            return Plan.checked(json.loads(self._plan.read_bytes()), self._plan)
        except ValueError as error:
            raise LapformerError(f"{self._plan} is damaged: {error}.") from error

    def check_is_ours(self) -> None:
        if self.folder.is_file() or (any(self.folder.glob("[!.]*")) and not self._plan.exists()):
            raise LapformerError(f"{self.folder} exists and is not a run. Choose another --out.")

    def check_settings(self, settings: Settings) -> None:
        before, now = (
            s.model_dump(exclude=set(Machine.model_fields)) for s in (self.settings, settings)
        )
        if changed := [f"{k} ({before[k]} → {now[k]})" for k in now if before[k] != now[k]]:
            self._refuse(f"other settings: {listing(changed)}")

    def check_data(self, data: LabelledData) -> None:
        plan, now = self.plan, data.digests()
        if changed := sorted({name for name, _ in plan.cases.items() ^ now.items()}):
            self._refuse(f"other data; added, removed or changed: {listing(changed)}")
        named = {i: name for i, name in data.classes.items() if not is_placeholder(name)}
        if (
            list(plan.spec.classes) != list(data.classes)
            or named.items() - plan.spec.classes.items()
        ):
            self._refuse("other classes")

    def _refuse(self, reason: str) -> None:
        raise LapformerError(f"{self.folder} was started with {reason}. Choose another --out.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system drops the lock when its process ends, however that happens."""
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(self.folder / ".lock", blocking=False):
                for leftover in list(self.folder.rglob(f"{files.SCRATCH_PREFIX}*")):
                    shutil.rmtree(leftover, ignore_errors=True)
                yield
        except Timeout as error:
            raise LapformerError(f"Another process is training in {self.folder}.") from error

    def begin(self, settings: Settings, plan: Plan, data: LabelledData) -> None:
        self.save_plan(plan)
        if names := [case.name for case in data.split.test]:
            files.write_text(self.folder / "test_images.txt", "\n".join(names) + "\n")
        files.write_text(self._settings, tomli_w.dumps(settings.model_dump(exclude_none=True)))

    def save_plan(self, plan: Plan) -> None:
        files.write_text(self._plan, plan.model_dump_json(indent=2) + "\n")

    def save_checkpoint(self, state: dict[str, Tensor], position: Position) -> None:
        tensors = {name: tensor.cpu().contiguous() for name, tensor in state.items()}
        metadata = {"position": json.dumps(asdict(position))}
        files.write_bytes(self._checkpoint, safetensors.torch.save(tensors, metadata))
        with suppress(files.FileInUse):  # open in a spreadsheet; the next checkpoint tries again
            files.write_csv(self.curves, CURVE_COLUMNS, position.curves)

    def load_checkpoint(self) -> tuple[dict[str, Tensor], Position]:
        try:
            with safetensors.safe_open(self._checkpoint, "pt") as stored:
                position = Position(**json.loads(stored.metadata()["position"]))
            return safetensors.torch.load(self._checkpoint.read_bytes()), position
        except SafetensorError as error:
            raise LapformerError(f"{self._checkpoint} is damaged: {error}.") from error

    def finish(self, result: dict[str, Any]) -> None:
        shutil.rmtree(self.own_cache, ignore_errors=True)
        files.write_text(self._result, json.dumps(result, indent=1) + "\n")
