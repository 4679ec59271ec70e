"""The training settings as flags, derived from their one declaration."""

from dataclasses import field, make_dataclass
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

from lapformer.cli import MOST_USED
from lapformer.data.options import DataOptions
from lapformer.nn.architecture import Design
from lapformer.training.settings import Goal, Grid, Hyperparameters, Machine, Settings

_SECTIONS = {
    Goal: "Run",
    DataOptions: "Data",
    Grid: "Working grid",
    Design: "Network",
    Hyperparameters: "Recipe",
    Machine: "Machine",
}
_FIRST = ("minutes", "from_model", "images", "masks", "classes")
_SPECIAL: dict[str, dict[str, Any]] = {
    "from_model": {"name": "--from"},
    "network": {"show": False},
    "classes": {"consume_multiple": True},
    "neighbours": {"consume_multiple": True},
    "tiles": {"negative": "--no-tiles"},
    "mirror": {"negative": "--no-mirror"},
    "compile": {"negative": "--no-compile"},
}


def _flag(name: str, group: Group) -> tuple[str, Any, Any]:
    """Every flag defaults to None, so that one left out does not override the TOML file."""
    declared = Settings.model_fields[name]
    has_default = not declared.is_required() and declared.default not in (None, "auto")
    shown = has_default and declared.default is not False
    text = (declared.description or "") + (f" Default: {declared.default}." if shown else "")
    parameter = Parameter(
        help=text, group=MOST_USED if name in _FIRST else group, **_SPECIAL.get(name, {})
    )
    return name, Annotated[declared.annotation | None, parameter], field(default=None)  # type: ignore[operator]


if TYPE_CHECKING:
    Flags = object
else:
    _groups = {section: Group.create_ordered(title) for section, title in _SECTIONS.items()}
    _flags = [
        _flag(name, group) for section, group in _groups.items() for name in section.model_fields
    ]
    Flags = Parameter(name="*")(
        make_dataclass(
            "Flags",
            _flags,
            frozen=True,
            kw_only=True,
            namespace={"__doc__": "Settings.", "__module__": __name__},
        )
    )

NONE_GIVEN = Flags()
