"""Use a directory or file of existing predictions, in any importable format, as a model."""

import hashlib
from pathlib import Path
from typing import Any

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.image_set import ImageSet
from scanmend.app.core.prediction import Prediction
from scanmend.app.io.items import Item
from scanmend.app.models.label_finder import LabelFinder
from scanmend.app.models.missing_prediction import MissingPredictionError
from scanmend.app.models.model import Model
from scanmend.app.models.model_card import ModelCard
from scanmend.app.project.project import Project
from scanmend.app.tasks.base import predict_directly
from scanmend.app.tasks.prediction_options import PredictionOptions
from scanmend.app.tasks.registry import get_task

_INSTANCE_THRESHOLD = 0.0
"""The author of the files has already selected the predictions to report, so none is dropped by default."""


def load_predictions(source: Path, task_name: str, project: Project) -> Model:
    """Return a model that reads its predictions for the items of `project` from the file or directory `source`."""
    task = get_task(task_name)
    find_layers = LabelFinder(project, source, task_name)
    items: dict[Path | None, Item] = {path: item for item in project.list_task_items(task_name) for path in item.files}
    card = ModelCard(
        task_name, _INSTANCE_THRESHOLD if task.layer_type.has_instances else 0.5, f"Predictions in {source.name}"
    )

    def read_prediction(sample: Any, options: PredictionOptions) -> Prediction:
        item = items.get(sample.photos[0].path if isinstance(sample, ImageSet) else sample.path)
        if item is None:
            raise ScanmendError(f"The predictions in {source.name} are only for the items of {project.directory.name}.")
        if task_name not in (layers := find_layers(item, sample)):
            message = f"{source} has no {task_name} for {item.name}."
            raise MissingPredictionError(" ".join([message, *find_layers.source.list_notes()[:1]]))
        return task.decode_layer(sample, *layers[task_name], options)

    return Model(
        source.name,
        hashlib.sha256(bytes(source)).hexdigest()[:16],
        card,
        read_prediction,
        predict_cloud=predict_directly,
    )
