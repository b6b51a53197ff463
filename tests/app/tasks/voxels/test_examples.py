import numpy as np
from objects import create_ground_truth_grid

from scanmend import Project
from scanmend.app.models.registry import load_default_model
from scanmend.app.tasks.training_config import ExampleContext
from scanmend.app.tasks.voxels.examples import create_shape_example
from scanmend.app.workflows.training import training_set


def test_create_shape_example_aligns_grid_with_cameras(image_set_directory):
    example = create_shape_example(
        *training_set.list_approved_items([Project(image_set_directory)], "voxels")[0].load_sample(),
        ExampleContext([], lambda: load_default_model("voxels")),
    )
    points = np.column_stack(
        [
            ((np.argwhere(example.occupancy) + 0.5) / 32 - 0.5) * example.edge_length,
            np.ones(create_ground_truth_grid().sum()),
        ]
    )
    for image, projection in zip(example.views.images, example.views.projections, strict=True):
        column, row, depth = projection @ points.T
        assert image[np.rint(row / depth).astype(int), np.rint(column / depth).astype(int), 3].mean() > 250
