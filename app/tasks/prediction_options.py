"""The inputs of a prediction other than the item and the model."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from scanmend.app.core.prediction import Prediction
from scanmend.app.project.project import Sample
from scanmend.app.project.settings import MeshSettings

if TYPE_CHECKING:
    from scanmend.app.tasks.workcell_filter import WorkcellFilter


class SupportsPredict(Protocol):
    """A model, as the tasks see it. They are given models, and never load one."""

    @property
    def name(self) -> str: ...

    def predict(self, item: Sample, options: PredictionOptions | None = None) -> Prediction:
        """Return the prediction for `item`."""


@dataclass(frozen=True, eq=False, kw_only=True)
class PredictionOptions:
    """The options of `Model.predict`. A field that is None takes its value from the model and its project."""

    threshold: float | None = None
    workcell: WorkcellFilter | None = None
    """The work area and reference depth. `WorkcellFilter()` disables those of the project."""
    cad_path: Path | None = None
    """A mesh file, or a directory of meshes."""
    mesh_settings: Mapping[str, MeshSettings] | None = None
    """By the stem of the mesh's file. `{}` disables those of the project."""
    part_model: SupportsPredict | None = None
    """The segmentation for a model that builds on part masks."""
