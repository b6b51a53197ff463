"""Dataclasses that pydantic validates. It is slow to import, so it loads only when there is a value to validate.

A module that defines one needs `from __future__ import annotations`, so that `constrain_field` and the other
annotations are not evaluated until then.
"""

from collections.abc import Callable, Mapping
from copy import copy, deepcopy
from dataclasses import MISSING, dataclass, fields
from functools import cache
from typing import Any, ClassVar, Self, cast, dataclass_transform


def constrain_field(**constraints: Any) -> Any:
    """Annotate a value with the `constraints` of pydantic's `Field`, such as `gt=0`."""
    from pydantic import Field

    return Field(**constraints)


def validate_with(validator: Callable[[Any], Any]) -> Any:
    """Annotate a value with a `validator`, which returns the normalised value or raises `ValueError`."""
    from pydantic import AfterValidator

    return AfterValidator(validator)


def map_to_key(stored_key: str) -> Any:
    """Annotate a field of a `StoredModel` with its JSON key."""
    return constrain_field(validation_alias=stored_key, serialization_alias=stored_key)


def map_to_optional_key(stored_key: str) -> Any:
    """Annotate a field of a `StoredModel` with a JSON key that is omitted while the value is None."""
    return constrain_field(
        validation_alias=stored_key, serialization_alias=stored_key, exclude_if=lambda value: value is None
    )


@cache
def _get_adapter(model_type: type) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(model_type)


@dataclass_transform(kw_only_default=True)
class StoredModel:
    """A dataclass whose JSON keys are independent of its field names. Its methods are those of pydantic's models."""

    __pydantic_config__: ClassVar[Mapping[str, object]] = {
        "extra": "forbid",
        "allow_inf_nan": False,
        "validate_by_name": True,
        "serialize_by_alias": True,
    }
    model_fields: ClassVar[dict[str, Any]]

    def __init_subclass__(cls, *, frozen: bool = False) -> None:
        dataclass_type: Any = dataclass(init=False, kw_only=True, frozen=frozen)(cls)
        cls.model_fields = {field.name: field for field in fields(dataclass_type)}

    def __init__(self, **values: Any) -> None:
        defaults = {
            name: field.default if field.default_factory is MISSING else field.default_factory()
            for name, field in self.model_fields.items()
        }
        needs_validation = values or any(default is MISSING for default in defaults.values())
        vars(self).update(vars(self.model_validate(values)) if needs_validation else defaults)

    @classmethod
    def model_validate(cls, values: object, **options: Any) -> Self:
        """Convert the mapping `values`. pydantic's `ValidationError` is a `ValueError`."""
        return _get_adapter(cast(type, cls)).validate_python(values, **options)

    def model_dump(self, **options: Any) -> dict[str, Any]:
        """Return the values by their JSON keys."""
        return _get_adapter(cast(type, type(self))).dump_python(self, **options)

    def model_copy(self, *, update: Mapping[str, object] | None = None, deep: bool = False) -> Self:
        """Return a copy with the values in `update`, which are not validated."""
        model = deepcopy(self) if deep else copy(self)
        vars(model).update(update or {})
        return model
