"""Settings as flags, derived from their one declaration."""

from collections.abc import Iterable, Mapping
from dataclasses import field, make_dataclass
from typing import Annotated, Any

from cyclopts import Group, Parameter

from lapformer.config import Config

_SPECIAL: dict[str, dict[str, Any]] = {
    "from_model": {"name": "--from"},
    "network": {"show": False},
    "classes": {"consume_multiple": True},
    "neighbours": {"consume_multiple": True},
    "tiles": {"negative": "--no-tiles"},
    "mirror": {"negative": "--no-mirror"},
    "compile": {"negative": "--no-compile"},
}


def flags_of(settings: type[Config], groups: Mapping[Group, Iterable[str]]) -> Any:
    """A class for a verb's parameter, with a flag for each of the named fields.

    Every flag defaults to None, so that one left out does not override a TOML file.
    """
    fields = [_flag(settings, name, group) for group, names in groups.items() for name in names]
    namespace = {"__doc__": "Settings.", "__module__": __name__}
    flags = make_dataclass("Flags", fields, frozen=True, kw_only=True, namespace=namespace)
    return Parameter(name="*")(flags)


def given(flags: object) -> dict[str, Any]:
    return {name: value for name, value in vars(flags).items() if value is not None}


def _flag(settings: type[Config], name: str, group: Group) -> tuple[str, Any, Any]:
    declared = settings.model_fields[name]
    has_default = not declared.is_required() and declared.default not in (None, "auto")
    shown = has_default and declared.default is not False
    text = (declared.description or "") + (f" Default: {declared.default}." if shown else "")
    parameter = Parameter(help=text, group=group, **_SPECIAL.get(name, {}))
    return name, Annotated[declared.annotation | None, parameter], field(default=None)  # type: ignore[operator]
