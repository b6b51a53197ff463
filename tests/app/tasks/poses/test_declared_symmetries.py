import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree

from scanmend.app.tasks.poses.declared_symmetries import parse_symmetries


@pytest.mark.parametrize(("symmetry", "sections", "count"), [("none", 6, 1), ("z:3", 3, 3), ("z:6:flip", 6, 12)])
def test_parse_symmetries_maps_prism_onto_itself(symmetry, sections, count):
    prism = trimesh.creation.cylinder(0.01, 0.05, sections).apply_translation((0.1, 0.2, 0.3))
    transforms = parse_symmetries(symmetry, prism.vertices, prism.faces).sample_transforms()
    assert len(np.unique(transforms.round(6) + 0.0, axis=0)) == count
    for transform in transforms:
        assert KDTree(prism.vertices).query(trimesh.transform_points(prism.vertices, transform))[0].max() < 1e-9


def test_parse_symmetries_continuous_axis():
    box = trimesh.creation.box(bounds=[(0, 0, 0), (2, 4, 2)])
    assert parse_symmetries("y:inf", box.vertices, box.faces).continuous.tolist() == [[[0, 1, 0], [1, 2, 1]]]
