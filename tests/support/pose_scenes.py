"""Inputs of the pose search with known poses and exact masks, built without the part model."""

from functools import cache

import brackets
import numpy as np

from scanmend import Scan
from scanmend.app.core.surface_geometry import compute_normals
from scanmend.inference.poses.scene import ObservedScene, compute_image_edges, convert_to_lab
from scanmend.inference.poses.template import make_template

POSE = brackets.create_resting_pose(-0.05, 0.02, 10)


@cache
def get_bracket_template():
    """Return the cached pose template of the bracket mesh, in metres."""
    mesh = brackets.create_bracket_mesh()
    return make_template(np.array(mesh.vertices) / 1000, np.array(mesh.faces))


def build_scene(depth, instance_ids, image=None, floor_depth=brackets.FLOOR_DEPTH):
    """Return an `ObservedScene` of H x W `depth` in metres, with `instance_ids` as its segmentation."""
    camera = brackets.CAMERA
    return ObservedScene(
        depth,
        compute_normals(Scan.from_depth(depth, camera), 3),
        instance_ids,
        np.bincount(instance_ids.ravel()),
        instance_ids > 0,
        np.ones(depth.shape, bool),
        lab_image := convert_to_lab(image),
        compute_image_edges(lab_image, depth.shape),
        np.array([0, 0, -1, floor_depth]),
        np.array([camera.fx, camera.fy, camera.cx, camera.cy]),
        0.002,
    )


def render_scene(poses=(POSE,), **options):
    """Return the `ObservedScene` of brackets at `poses`. `options` go to `build_scene`."""
    return build_scene(*brackets.render_brackets(poses), **options)
