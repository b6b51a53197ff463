"""Built-in cars, aeroplanes and lamps, with y up and facing +x.

Each builder returns a list of closed components, as F x 3 x 3 triangles.
"""

import numpy as np
from scipy.spatial import ConvexHull

Random = np.random.Generator
_ANGLES = np.linspace(0, 2 * np.pi, 12, endpoint=False)
_UNIT_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


def _build_convex_hull(points: np.ndarray) -> np.ndarray:
    return points[ConvexHull(points, qhull_options="QJ").simplices]


def _build_tube(axis: int, stations: list[tuple[float, float]], centre: tuple[float, float, float]) -> np.ndarray:
    """Build a convex body of revolution about `axis`. Each of `stations` is an axial position and a radius."""
    rings = [np.insert(_UNIT_CIRCLE * radius, axis, position, axis=1) for position, radius in stations]
    return _build_convex_hull(np.concatenate(rings) + centre)


def _build_symmetric_hull(points: list[tuple[float, float, float]]) -> np.ndarray:
    """Build the convex hull of `points` and their reflections in z."""
    return _build_convex_hull(np.concatenate([points, np.array(points) * (1, 1, -1)]))


def build_car(rng: Random) -> list[np.ndarray]:
    """Build a car, with proportions between those of a sports car and a van."""
    half_width, wheel_radius, body_height, cabin_height = rng.uniform(
        (0.17, 0.06, 0.15, 0.07), (0.23, 0.095, 0.24, 0.17)
    )
    clearance = wheel_radius * rng.uniform(0.45, 0.9)
    nose_height = body_height * rng.uniform(0.65, 0.98)
    ends = [
        (x, y, 0.8 * half_width)
        for x, top in ((0.5, nose_height), (-0.5, 0.95 * body_height))
        for y in (1.2 * clearance, top)
    ]
    body = _build_symmetric_hull(
        [*ends, *((x, y, half_width) for x in (0.32, -0.38) for y in (clearance, body_height))]
    )
    windscreen_x, rear_x = rng.uniform((0.1, -0.5), (0.36, -0.15))
    slope, back_slope = rng.uniform((0.05, 0.01), (0.2, 0.18))
    top = [
        (x, body_height + cabin_height, 0.72 * half_width)
        for x in (windscreen_x - slope, min(rear_x + back_slope, windscreen_x - slope - 0.05))
    ]
    cabin = _build_symmetric_hull(
        [(windscreen_x, 0.9 * body_height, 0.95 * half_width), (rear_x, 0.9 * body_height, 0.95 * half_width), *top]
    )
    axles = rng.uniform((0.27, -0.33), (0.35, -0.25))
    tyre = [(-0.035, wheel_radius), (0.035, wheel_radius)]
    return [
        body,
        cabin,
        *(_build_tube(2, tyre, (x, wheel_radius, z)) for x in axles for z in (half_width - 0.03, 0.03 - half_width)),
    ]


def build_aeroplane(rng: Random) -> list[np.ndarray]:
    """Build an airliner, a fighter or a light aircraft."""
    radius, span, root_chord, sweep = rng.uniform((0.035, 0.28, 0.1, 0), (0.07, 0.62, 0.32, 0.3))
    nose_x, tail_x = rng.uniform((0.25, -0.3), (0.43, -0.05))
    components = [
        _build_tube(0, [(0.5, 0.15 * radius), (nose_x, radius), (tail_x, radius), (-0.5, 0.35 * radius)], (0, 0, 0))
    ]
    leading_edge_x = rng.uniform(0.02, 0.24)
    wing_y = radius * rng.uniform(-0.7, 0.8)
    dihedral = rng.uniform(0, 0.06)
    fin_height = radius + rng.uniform(0.07, 0.17)
    tail_y = fin_height if rng.random() < 0.2 else 0.3 * radius
    taper, tail_span = rng.uniform((0.2, 0.11), (0.8, 0.22))
    engine_span_fractions = np.linspace(0.35, 0.62, rng.choice([0, 1, 1, 2]))
    for sign in (-1, 1):
        tip = (leading_edge_x - sweep, wing_y + dihedral, sign * span)
        components.append(_build_wing((leading_edge_x, wing_y, 0), tip, root_chord, taper * min(root_chord, 0.15), 1))
        components.append(_build_wing((-0.35, tail_y, 0), (-0.44, tail_y, sign * tail_span), 0.11, 0.05, 1))
        for span_fraction in engine_span_fractions:
            centre = (
                leading_edge_x - span_fraction * sweep,
                wing_y + span_fraction * dihedral - 0.03,
                sign * span_fraction * span,
            )
            components.append(_build_tube(0, [(0.05, 0.024), (-0.06, 0.018)], centre))
    return [*components, _build_wing((-0.29, 0, 0), (-0.44, fin_height, 0), 0.18, 0.06, 2)]


def _build_wing(
    root: tuple[float, float, float],
    tip: tuple[float, float, float],
    root_chord: float,
    tip_chord: float,
    thickness_axis: int,
) -> np.ndarray:
    """Build a wing whose leading edge runs from `root` to `tip`."""
    ends = ((root, root_chord), (tip, tip_chord))
    section = np.array([(0, 0, 0), (-1, 0, 0), (-0.3, 0, 0), (-0.3, 0, 0)])
    section[2:, thickness_axis] = (0.04, -0.04)
    return _build_convex_hull(np.concatenate([section * chord + edge for edge, chord in ends]))


def build_lamp(rng: Random) -> list[np.ndarray]:
    """Build a table lamp or a floor lamp."""
    scale = rng.choice([1, rng.uniform(0.3, 0.6)])
    base_radius, stem_radius, shade_radius, shade_height = (
        rng.uniform((0.1, 0.015, 0.16, 0.2), (0.24, 0.06, 0.38, 0.45)) * scale
    )
    bulge_radius = stem_radius * rng.choice([1, rng.uniform(1, 4)])
    return [
        _build_tube(1, [(0, base_radius), (rng.uniform(0.02, 0.08), base_radius * rng.uniform(0.4, 1))], (0, 0, 0)),
        _build_tube(
            1,
            [(0, stem_radius), (rng.uniform(0.15, 0.4), bulge_radius), (1 - shade_height / 2, stem_radius)],
            (0, 0, 0),
        ),
        _build_tube(1, [(1 - shade_height, shade_radius), (1, shade_radius * rng.uniform(0.35, 1))], (0, 0, 0)),
    ]


VEHICLE_BUILDERS = {"car": build_car, "aeroplane": build_aeroplane, "lamp": build_lamp}
