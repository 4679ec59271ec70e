"""Every setting, declared once: the network's, the recipe's, a run's, and what a model stores."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from lapformer.errors import LapformerError

Device = Literal["auto", "cpu", "cuda", "mps"]
Precision = Literal["auto", "float32", "bf16"]


class Config(BaseModel):
    """Immutable, and strict about unknown names."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def checked(cls, values: Mapping[str, Any], origin: object) -> Self:
        """Validate what a user gave, and name the first fault in one line."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise LapformerError(f"{origin}: {first_fault(error)}") from error

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    message = fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "extra_forbidden":
        message = "there is no such setting"
    return f"{fault['loc'][0]}: {message}." if fault["loc"] else f"{message}."
