"""The hyperparameters of a run on labelled items, as read from `--params`."""

import json
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from scanmend.app.core.errors import ScanmendError, wrap_read_errors
from scanmend.app.io.text import MAX_SIDECAR_MEGABYTES, read_text


class TrainingParameters(BaseModel):
    """The settings common to all tasks. Extra keys are passed to the task, which validates them when a run starts."""

    model_config = ConfigDict(frozen=True, strict=True, extra="allow", allow_inf_nan=False)

    minutes: float | None = Field(default=None, gt=0)
    """Defaults to 3, or to no limit if `EPOCH_COUNT` is set."""
    seed: int = Field(default=0, ge=0, lt=2**63)
    learning_rate: float | None = Field(default=None, gt=0)
    """Defaults to the task's fine-tuning rate, or to a higher rate from scratch or with new classes."""
    weight_decay: float = Field(default=0.02, ge=0)
    rehearsal: float | None = Field(default=None, ge=0, lt=1)
    """The fraction of simulated samples. Defaults to 0.5, or to 0 from scratch or if all labels are synthetic."""

    @property
    def network_settings(self) -> dict[str, Any]:
        """The task-specific keys. If there is any, they define a network architecture."""
        return dict(self.model_extra or {})

    def to_json(self) -> dict[str, Any]:
        """Return the settings in the layout that `from_file` accepts."""
        return {"TRAIN": {name.upper(): value for name, value in self.model_dump(exclude_none=True).items()}}

    @classmethod
    def from_file(cls, path: Path) -> Self:
        """Read a JSON object, at the top level or under `"TRAIN"`. Keys are case-insensitive."""
        with wrap_read_errors(path):
            content = _lowercase_keys(json.loads(read_text(path, MAX_SIDECAR_MEGABYTES)))
            return validate_settings(cls, _lowercase_keys(content.get("train", content)), f"Cannot read {path}")


def validate_settings[Settings: BaseModel](
    settings_type: type[Settings], values: dict[str, Any], context: str = "Invalid setting"
) -> Settings:
    """Parse `values` as `settings_type`, or raise with the first invalid key as `params.json` spells it."""
    try:
        return settings_type.model_validate(values)
    except ValidationError as error:
        details = error.errors()[0]
        name = str(details["loc"][0]).upper()
        if details["type"] == "extra_forbidden":
            valid_names = ", ".join([*TrainingParameters.model_fields, *settings_type.model_fields]).upper()
            raise ScanmendError(f"{context}: {name} is not one of {valid_names}.") from error
        raise ScanmendError(f"{context}: {name} is {details['input']!r}. {details['msg']}.") from error


def _lowercase_keys(content: object) -> dict[str, Any]:
    if not isinstance(content, dict):
        raise ValueError("the file is not a JSON object of settings")
    return {key.lower(): value for key, value in content.items()}
