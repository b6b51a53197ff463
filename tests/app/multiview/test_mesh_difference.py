import numpy as np

from scanmend.app.core.palettes import SKY, VERMILION, YELLOW
from scanmend.app.multiview.mesh_difference import colour_differences


def create_triangles(*offsets):
    vertices = np.concatenate([np.eye(3) + offset for offset in offsets])
    return vertices, np.arange(len(vertices)).reshape(-1, 3)


def test_colour_differences_identifies_removing_filters():
    colours = colour_differences(
        {"none": create_triangles(0, 10, 20, 30), "labels": create_triangles(0, 10), "model": create_triangles(0, 20)}
    )
    common, *removed = map(tuple, colours["none"][::3])
    assert removed == [YELLOW, SKY, VERMILION]
    assert [*map(tuple, colours["labels"][::3])] == [common, YELLOW]
    assert [*map(tuple, colours["model"][::3])] == [common, SKY]
