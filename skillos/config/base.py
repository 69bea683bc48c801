"""What every config section has in common, and how its errors read."""

from collections.abc import Mapping
from typing import Any, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from skillos.errors import InputError, suggestion, unknown


class Settings(BaseModel):
    """Frozen, checked, plain data. A field's docstring is its line in the config reference."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        protected_namespaces=(),
    )

    @classmethod
    def parse(cls, data: Mapping[str, Any]) -> Self:
        """Like `model_validate`, but the first mistake comes as one line that names its key."""
        try:
            return cls.model_validate(data)
        except ValidationError as failure:
            error = failure.errors()[0]
        key = ".".join(map(str, error["loc"]))
        if error["type"] == "missing":
            raise InputError(f"{key} is required")
        if error["type"] == "extra_forbidden":
            if key in cls.dotted_keys():
                raise InputError(f"'{key}': in a file, nest the keys instead of joining them with dots")
            value = error["input"]
            raise cls.unknown_key(f"{key}.{next(iter(value))}" if value and isinstance(value, dict) else key)
        if error["type"] == "value_error":
            raise InputError(f"{key}: {error['ctx']['error']}".removeprefix(": "))
        raise InputError(f"{key}={error['input']}: {error['msg']}")

    def plain(self) -> dict[str, Any]:
        """JSON data from which `parse` rebuilds these settings."""
        return self.model_dump(mode="json", by_alias=True)

    @classmethod
    def unknown_key(cls, key: str) -> InputError:
        """Names the nearest key of all, or else the keys of that section: all of them would fill a screen."""
        keys, section = cls.dotted_keys(), key.rpartition(".")[0]
        if not suggestion(key, keys):
            keys = [k for k in keys if k.rpartition(".")[0] == (section if section in keys else "")]
        return unknown("key", key, keys)

    @classmethod
    def dotted_keys(cls) -> list[str]:
        keys = []
        for name, field in cls.model_fields.items():
            keys.append(name := field.alias or name)
            for kind in (field.annotation, *get_args(field.annotation)):
                if isinstance(kind, type) and issubclass(kind, Settings):
                    keys += [f"{name}.{key}" for key in kind.dotted_keys()]
        return keys


class Pluggable(Settings):
    """A section in which a class of the user's may take the place of ours. Further keys are its keywords."""

    model_config = ConfigDict(extra="allow")

    target: str | None = Field(default=None, alias="_target_")

    @property
    def plugin(self) -> dict[str, Any]:
        """What `plugins.build` takes."""
        return {"_target_": self.target, **(self.model_extra or {})}

    @model_validator(mode="after")
    def _keywords_need_a_target(self) -> Self:
        if self.model_extra and not self.target:
            key, value = next(iter(self.model_extra.items()))
            raise ValidationError.from_exception_data(
                type(self).__name__, [{"type": "extra_forbidden", "loc": (key,), "input": value}]
            )
        return self
