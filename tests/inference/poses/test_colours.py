import brackets
import numpy as np
import trimesh
from PIL import Image
from pose_scenes import build_scene

from scanmend.app.io.meshes.triangle_mesh import Appearance, TriangleMesh
from scanmend.app.tasks.poses.surface_colours import sample_surface_colours
from scanmend.inference.poses.colours import align_colours
from scanmend.inference.poses.template import make_template


def test_align_colours_settles_flip_of_textured_box():
    box = trimesh.creation.box((0.12, 0.06, 0.03))
    vertices, faces = np.array(box.vertices), np.array(box.faces)
    # All corners are white, so only the inside of the faces shows the red stripe.
    texture = Image.fromarray(np.array([[(255, 255, 255), (200, 0, 0), *[(255, 255, 255)] * 2]], np.uint8))
    uv = np.column_stack([vertices[:, 0] / 0.12 + 0.5, np.full(8, 0.5)])
    template = make_template(vertices, faces)
    colours = sample_surface_colours(
        TriangleMesh(vertices, faces, (Appearance(8, None, texture, uv),)), template.points
    )
    depth, image = np.full(brackets.SHAPE, 0.6, np.float32), np.full((*brackets.SHAPE, 3), 230, np.uint8)
    depth[99:141, 118:202] = 0.57
    image[99:141, 139:160] = 150, 20, 20
    scene = build_scene(depth, (depth < 0.6).astype(np.uint16), image)
    expected = np.eye(4)
    expected[2, 3] = 0.585
    flipped = expected @ np.diag([-1, -1, 1, 1])

    assert align_colours(template._replace(colours=colours), scene, flipped)[0, 0] > 0.99
    assert align_colours(template._replace(colours=colours), scene, expected) is expected
    assert align_colours(template, scene, flipped) is flipped
