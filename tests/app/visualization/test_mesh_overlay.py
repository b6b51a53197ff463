import numpy as np

from scanmend.app.visualization.mesh_overlay import ScreenMesh, render_mesh_overlay

RED, GREEN = (255, 0, 0), (0, 255, 0)


def create_square(left, depth, colour, is_selected):
    positions = np.array([(0, 10), (20, 10), (20, 30), (0, 30)]) + np.array([left, 0.0])
    faces, normals = np.array([(0, 1, 2), (0, 2, 3)]), np.array([(0, 0, 1.0)] * 2)
    return ScreenMesh(positions, np.full(4, depth), faces, normals, colour, is_selected)


def test_render_mesh_overlay_hides_covered_edges():
    squares = [create_square(10, 1.0, RED, False), create_square(20, 0.5, GREEN, True)]
    image, (left, top) = render_mesh_overlay(squares, (100, 100), 0.2)
    colours = {x: tuple(image[20 - top, x - left].tolist()) for x in (9, 10, 15, 19, 20, 29)}
    assert colours == {
        9: (0, 0, 0, 0),
        10: (*RED, 255),
        15: (51, 0, 0, 51),
        19: (255, 255, 255, 255),
        20: (*GREEN, 255),
        29: (0, 51, 0, 51),
    }
    assert render_mesh_overlay(squares, (100, 100), 0)[0][20 - top, 15 - left, 3] == 0
    assert not render_mesh_overlay(squares, (5, 5), 0.2)[0].any()
