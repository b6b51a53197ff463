"""`Model`: the one interface of networks, baselines and external models."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.image_set import ImageSet
from scanmend.app.core.point_cloud import PointCloud
from scanmend.app.core.prediction import Prediction
from scanmend.app.core.scan import Scan
from scanmend.app.models.model_card import HASH_PREFIX_LENGTH, ModelCard
from scanmend.app.project.mesh_units import apply_mesh_units
from scanmend.app.project.project import Project, Sample
from scanmend.app.tasks.base import CloudPredictor
from scanmend.app.tasks.prediction_options import PredictionOptions
from scanmend.app.tasks.registry import get_task
from scanmend.app.tasks.workcell_filter import read_workcell_filter

if TYPE_CHECKING:
    from scanmend.inference.networks.base import Network


@dataclass(frozen=True, eq=False)
class Model:
    """A loaded model. It reads its default options for each prediction, so they are never outdated."""

    name: str
    id: str
    """The hash of the weights, or the name of a model that has none. Labels and cards store it."""
    card: ModelCard
    compute_prediction: Callable[[Sample, PredictionOptions], Prediction]
    """Takes resolved options. `predict` then applies the task's workcell correction and the threshold."""
    load_network: Callable[[], Network] | None = None
    """None for a baseline and for an external model."""
    project: Project | None = None
    """The source of each scan's default workcell and CAD path."""
    cad_path: Path | None = None
    """Overrides the CAD path of `project`."""
    cad_unit: str | None = None
    """Overrides the units of the meshes, as `apply_mesh_units` describes."""
    load_part_model: Callable[[], Model] | None = None
    """Returns the default `PredictionOptions.part_model`. None if this model uses no part model."""
    predict_cloud: CloudPredictor | None = None
    """Overrides `Task.predict_cloud`."""
    refines_part_model: bool = False
    """As for `Method.refines_part_model`."""

    @property
    def network(self) -> Network | None:
        """The torch network, if there is one. Accessing it loads torch."""
        return self.load_network() if self.load_network else None

    def predict(self, item: Sample, options: PredictionOptions | None = None) -> Prediction:
        """Return the prediction for `item`, which is an `ImageSet` or else a scan or cloud, as the task requires."""
        task = get_task(self.card.task)
        if isinstance(item, ImageSet) != task.uses_image_sets:
            raise ScanmendError(
                f"The model {self.name} finds {task.name} in {task.noun}s, but the item is of type "
                f"{type(item).__name__}."
            )
        options = self.resolve_options(item, options)
        if self._is_bypassed(item):
            assert options.part_model
            return options.part_model.predict(item, options)
        if isinstance(item, PointCloud):
            prediction = self._predict_cloud(item, options)
        else:
            prediction = self.compute_prediction(item, options)
        if options.workcell and task.apply_workcell:
            prediction = task.apply_workcell(item, prediction, options.workcell)
        if prediction.threshold == options.threshold:
            return prediction
        return replace(prediction, threshold=options.threshold)

    def resolve_model(self, item: Sample) -> Model:
        """Return the model that `predict` runs for `item`, which results must record: this one, or its part model."""
        return self.load_part_model() if self.load_part_model and self._is_bypassed(item) else self

    def _is_bypassed(self, item: Sample) -> bool:
        return self.refines_part_model and not (isinstance(item, Scan) and item.picture is not None)

    def _predict_cloud(self, cloud: PointCloud, options: PredictionOptions) -> Prediction:
        task = get_task(self.card.task)
        if (predict_cloud := self.predict_cloud or task.predict_cloud) is None:
            cloud.require_camera(f"The model {self.name}")
        if options.workcell and not task.apply_workcell:
            cloud = replace(cloud, valid=cloud.valid & ~options.workcell.compute_excluded_mask(cloud))
        if not cloud.valid.any():
            raise ScanmendError("The cloud has no valid points to predict for.", path=cloud.path)
        # The workcell is in the cloud's frame, and not in that of a virtual view.
        view_options = replace(options, workcell=None)
        return predict_cloud(cloud, lambda data: self.compute_prediction(data, view_options))

    def resolve_options(self, item: Sample, options: PredictionOptions | None = None) -> PredictionOptions:
        """Return `options`, with the present default for `item` in each field that is None."""
        options = options or PredictionOptions()
        workcell, cad_path = options.workcell, options.cad_path or self.cad_path
        mesh_settings = options.mesh_settings
        if self.project is not None and not isinstance(item, ImageSet):
            workcell = workcell or read_workcell_filter(self.project, item.path)
            cad_path = cad_path or self.project.get_cad_path(item.path)
            if mesh_settings is None:
                mesh_settings = self.project.get_workcell(item.path).mesh_settings
        if self.cad_unit and cad_path:
            mesh_settings = apply_mesh_units(Path(cad_path), mesh_settings or {}, self.cad_unit)
        return PredictionOptions(
            threshold=self.card.threshold if options.threshold is None else options.threshold,
            workcell=workcell,
            cad_path=Path(cad_path).absolute() if cad_path else None,
            mesh_settings=mesh_settings,
            part_model=options.part_model or (self.load_part_model() if self.load_part_model else None),
        )

    def at(self, threshold: float | None) -> Model:
        """Return this model with the default `threshold`, or unchanged if `threshold` is None."""
        return self if threshold is None else replace(self, card=replace(self.card, threshold=threshold))

    def is_trained_on(self, content_hash: str) -> bool:
        """Return whether this model, or the part model that it uses, was trained on the item with `content_hash`."""
        if content_hash[:HASH_PREFIX_LENGTH] in self.card.training_sample_hashes:
            return True
        return self.load_part_model is not None and self.load_part_model().is_trained_on(content_hash)

    def __getstate__(self) -> dict[str, Any]:
        """Omit `load_network`: a worker process only predicts, and `compute_prediction` has the weights."""
        return vars(self) | {"load_network": None}
