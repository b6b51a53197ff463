"""The training data of the voxel networks."""

from pathlib import Path
from typing import Any

import numpy as np

from scanmend.app.io.items import IMAGE_SET_KEY
from scanmend.app.project.label_store import LabelStore
from scanmend.app.simulation.objects.furniture import FAMILIES, create_built_in_object
from scanmend.app.simulation.objects.image_sets import save_shape
from scanmend.app.simulation.objects.stream import ObjectMix, ObjectStream
from scanmend.app.tasks.training_config import REHEARSAL_SEED, MeshCollections, TrainingConfig
from scanmend.app.tasks.voxels.examples import create_shape_example
from scanmend.app.tasks.voxels.r2n2_settings import plan_network


def _create_simulator(settings: dict[str, Any], meshes: MeshCollections) -> ObjectStream:
    return ObjectStream(ObjectMix.model_validate(settings), meshes)


def _add_rehearsal_object(directory: Path, index: int) -> None:
    """Simulate the rehearsal object `index` into `directory`, unless its labels exist."""
    name = f"shape-{index}"
    if not LabelStore.from_directory(directory).has_record(f"{name}/{IMAGE_SET_KEY}"):
        rng = np.random.default_rng([REHEARSAL_SEED, index])
        save_shape(directory, name, create_built_in_object(FAMILIES[index % len(FAMILIES)], rng), rng)


TRAINING = TrainingConfig(
    create_example=create_shape_example,
    create_simulator=_create_simulator,
    add_rehearsal_item=_add_rehearsal_object,
    rehearsal_learning_rate=0.0002,
    example_cache_size=48,  # estimating masks and cameras is slow
    plan_network=plan_network,
)
