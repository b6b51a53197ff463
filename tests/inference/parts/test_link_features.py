import numpy as np
import pytest

from scanmend.inference.parts.features import compute_network_input
from scanmend.inference.parts.fragments import measure_fragments
from scanmend.inference.parts.link_features import measure_shapes, select_axial_pairs
from scanmend.inference.parts.shape_moments import describe_shapes

FOCAL_LENGTH = 2000.0
RADIUS = 9


def measure_shaft_pieces(pieces):
    """Return the fragments and shapes of horizontal cylinders above a floor, given as (centre row, columns)."""
    heights, region_ids = np.zeros((200, 240), np.float32), np.zeros((200, 240), np.int32)
    for region_id, (centre_row, columns) in enumerate(pieces, 1):
        offsets = np.arange(1 - RADIUS, RADIUS)
        heights[centre_row + offsets, columns] = 20 + np.sqrt(RADIUS**2 - offsets**2)[:, None]
        region_ids[centre_row + offsets, columns] = region_id
    network_input = compute_network_input(np.exp(-heights / FOCAL_LENGTH), FOCAL_LENGTH)
    maps = np.zeros((5, *heights.shape), np.float32)
    fragments = measure_fragments(region_ids, maps, network_input.log_depth, network_input.features)
    return fragments, measure_shapes(fragments, network_input)


def test_describe_shapes_distinguishes_coaxial_from_parallel_pieces():
    _, shapes = measure_shaft_pieces([(50, np.s_[10:70]), (50, np.s_[170:220]), (80, np.s_[170:210])])

    coaxial, parallel = describe_shapes(shapes.moments[[0, 2]] + shapes.moments[1]).deviations[:, 1]

    assert coaxial == pytest.approx(shapes.descriptors.deviations[0, 1], rel=0.05)
    assert np.abs(shapes.descriptors.axes[:, 0, 2]).min() > 0.99
    assert parallel > 2 * coaxial


def test_describe_shapes_gives_small_residual_for_surface_of_revolution():
    _, shapes = measure_shaft_pieces([(50, np.s_[10:70]), (50, np.s_[170:220]), (120, np.s_[170:210])])

    coaxial, parallel = describe_shapes(shapes.moments[0] + shapes.moments[1:]).revolution_residuals

    assert parallel > 3 * coaxial


def test_select_axial_pairs_prefers_distant_coaxial_piece_to_nearer_parallel_ones():
    parallel_pieces = [(row, np.s_[10:40]) for row in (14, 35, 56, 77, 123, 144, 165, 186)]
    fragments, shapes = measure_shaft_pieces([(100, np.s_[10:70]), (100, np.s_[190:235]), *parallel_pieces])

    is_candidate = select_axial_pairs(fragments, shapes)

    assert is_candidate[0, 1]
    assert not is_candidate[2, 9]


def test_measure_shapes_classifies_outline_at_image_edge():
    _, shapes = measure_shaft_pieces([(50, np.s_[0:60])])

    edge_fraction = 17 / (2 * 17 + 2 * 60)
    np.testing.assert_allclose(shapes.outline_fractions[0], [0, 1 - edge_fraction, 0, 0, edge_fraction])
