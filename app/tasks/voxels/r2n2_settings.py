"""The keys of `--params` that describe a network of the 3D-R2N2 family."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt

from scanmend.app.core.errors import ScanmendError
from scanmend.app.tasks.training_config import NetworkPlan
from scanmend.app.tasks.training_parameters import validate_settings
from scanmend.app.tasks.voxels.networks import R2N2_FAMILY

_Mode = Literal["SIMPLE", "DILATED", "RESIDUAL"]


class _Architecture(BaseModel):
    """The network's arguments. The defaults are the paper's residual GRU network."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", allow_inf_nan=False)

    batch_size: Annotated[PositiveInt, Field(le=4096)] = 8
    time_step_count: PositiveInt | Literal["RANDOM"] = "RANDOM"
    shuffle_image_sequence: bool = True
    initializer: Literal["XAVIER", "DEFAULT"] = "XAVIER"
    encoder_mode: _Mode = "RESIDUAL"
    decoder_mode: _Mode = "RESIDUAL"
    rnn_mode: Literal["GRU", "LSTM"] = "GRU"
    rnn_hidden_size: Annotated[PositiveInt, Field(le=1024)] = 128
    rnn_cell_num: Annotated[PositiveInt, Field(le=8)] = 4
    width: Annotated[PositiveFloat, Field(le=4)] = 1
    feature_size: Annotated[PositiveInt, Field(le=8192)] = 1024


class R2N2Settings(_Architecture):
    """The network's arguments, and the optimiser settings. The field names are the keys of parameter files."""

    epoch_count: PositiveInt | None = None
    optimizer: Literal["ADAM", "SGD"] = "ADAM"
    gd_learn_rate: PositiveFloat = 0.1
    adam_learn_rate: PositiveFloat = 0.0003
    adam_epsilon: PositiveFloat = 1e-8
    validation_interval: PositiveInt | None = None
    """In training steps."""


def plan_network(overrides: Mapping[str, Any], parent_architecture: Mapping[str, Any] | None) -> NetworkPlan | None:
    """Apply `overrides` to `parent_architecture`, and return the plan for 3D-R2N2, or None for the lifting network."""
    inherited = dict(parent_architecture or {})
    is_r2n2 = inherited.pop("family", None) == R2N2_FAMILY
    if not is_r2n2 and not overrides:
        return None
    normalised = {name: value.upper() if isinstance(value, str) else value for name, value in overrides.items()}
    settings = validate_settings(R2N2Settings, (inherited if is_r2n2 else {}) | normalised)
    if parent_architecture is not None and not is_r2n2:
        raise ScanmendError(f"{min(overrides).upper()} is a setting of the 3D-R2N2 voxel networks only.")
    return NetworkPlan(
        settings=settings.model_dump(exclude_none=True),
        architecture={"family": R2N2_FAMILY, **settings.model_dump(include=set(_Architecture.model_fields))},
        optimiser=settings.optimizer,
        learning_rate=settings.adam_learn_rate if settings.optimizer == "ADAM" else settings.gd_learn_rate,
        adam_epsilon=settings.adam_epsilon,
        batch_size=settings.batch_size,
        epoch_count=settings.epoch_count,
        validation_interval=settings.validation_interval,
    )
