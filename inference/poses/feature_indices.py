"""The layout of the feature vector of a pose."""

import numpy as np

# Indices of the surface features. These are fractions of the silhouette.
NEIGHBOUR_OCCLUDED, NEIGHBOUR_SHARED, VISIBLE, INLIER_AREA, POINT_AREA, OUTSIDE = range(6)
# Means over the samples that have a point.
FIT, TIGHT_FIT, NORMAL_FIT, INLIER, UNUSABLE_INLIER, NEAR_FREE, FREE, FAR_FREE, THROUGH = range(6, 15)
NEAR_OCCLUDED, OCCLUDED, BACKGROUND_OCCLUDED, FAR_OCCLUDED = range(15, 19)
# Means over the visible samples.
FOREGROUND, BACKGROUND, MEASURED_RELIEF, EXPECTED_RELIEF = range(19, 23)
# Others.
CREASE_CONTRAST, SHADING_CONSISTENCY, MASK_COVERAGE, VISIBLE_CONTOUR = range(23, 27)
SUPPORT_GAP, SUPPORT_PENETRATION, FLOOR_PENETRATION, SILHOUETTE_AREA = range(27, 31)
LOG_PIXELS, LOG_THICKNESS, LOG_THRESHOLD, HAS_IMAGE, DEPTH_SHARPNESS = range(31, 36)
CREASE_FIT, LOG_SHAPE_DEPTH, SHAPE_CORRELATION, LOG_VISIBLE_PIXELS, INNER_EDGES = range(36, 41)
SURFACE_FEATURE_COUNT = 41
# Indices of the cues at a contour point. Each gives two means, and its extremes over the sectors and the arcs.
EDGE, CENTRED_EDGE, INNER_FOREGROUND, OUTER_FOREGROUND, FOREGROUND_STEP, COLOUR_STEP = range(6)
DEPTH_STEP, FAR_DEPTH_STEP, DEPTH_CONTINUATION, INNER_FREE, HOLE_BOUNDARY = range(6, 11)
OUTER_NEIGHBOUR, ANY_BOUNDARY, CONTINUATION, COPLANAR, SAME_SEGMENT, WITHIN_HOLE = range(11, 17)
CUE_COUNT = 17
FEATURES_PER_CUE = 6
# Indices of the measures of continuation beyond the ends of one principal axis of the silhouette.
END_IMAGE, END_MIN_IMAGE, END_RIDGE, END_IMAGE_AND_DEPTH, END_DEPTH, END_HIDDEN = range(6)
FEATURES_PER_AXIS = 6
FIRST_END_FEATURE = SURFACE_FEATURE_COUNT + FEATURES_PER_CUE * CUE_COUNT
FEATURE_COUNT = FIRST_END_FEATURE + 2 * FEATURES_PER_AXIS


def _build_mask(surface_features: tuple[int, ...], cues: tuple[int, ...], ends: tuple[int, ...] = ()) -> np.ndarray:
    """Return a mask of `FEATURE_COUNT` that selects `surface_features`, and all features of `cues` and of `ends`."""
    return np.concatenate(
        [
            np.isin(np.arange(SURFACE_FEATURE_COUNT), surface_features),
            np.repeat(np.isin(np.arange(CUE_COUNT), cues), FEATURES_PER_CUE),
            np.tile(np.isin(np.arange(FEATURES_PER_AXIS), ends), 2),
        ]
    )


_IS_SUPPORTING = _build_mask(
    (
        *(VISIBLE, INLIER_AREA, FIT, TIGHT_FIT, NORMAL_FIT, INLIER, FOREGROUND, CREASE_CONTRAST, SHADING_CONSISTENCY),
        *(MASK_COVERAGE, VISIBLE_CONTOUR, SILHOUETTE_AREA, LOG_PIXELS, CREASE_FIT, SHAPE_CORRELATION),
    ),
    (
        *(EDGE, CENTRED_EDGE, INNER_FOREGROUND, FOREGROUND_STEP, COLOUR_STEP),
        *(DEPTH_STEP, FAR_DEPTH_STEP, HOLE_BOUNDARY, ANY_BOUNDARY),
    ),
)
_IS_OPPOSING = _build_mask(
    (
        *(NEIGHBOUR_SHARED, OUTSIDE, UNUSABLE_INLIER, NEAR_FREE, FREE, FAR_FREE, THROUGH, NEAR_OCCLUDED, OCCLUDED),
        *(BACKGROUND_OCCLUDED, BACKGROUND, SUPPORT_PENETRATION, FLOOR_PENETRATION),
    ),
    (OUTER_FOREGROUND, DEPTH_CONTINUATION, INNER_FREE, CONTINUATION, COPLANAR, SAME_SEGMENT, WITHIN_HOLE),
    (END_IMAGE, END_MIN_IMAGE, END_RIDGE, END_IMAGE_AND_DEPTH, END_DEPTH, END_HIDDEN),
)
FEATURE_SIGNS = _IS_SUPPORTING.astype(int) - _IS_OPPOSING
"""1 for a feature that can only raise the score, -1 for one that can only lower it, and 0 for any other."""
USES_IMAGE = _build_mask(
    (FOREGROUND, BACKGROUND, CREASE_CONTRAST, SHADING_CONSISTENCY, HAS_IMAGE, DEPTH_SHARPNESS, INNER_EDGES),
    (EDGE, CENTRED_EDGE, INNER_FOREGROUND, OUTER_FOREGROUND, FOREGROUND_STEP, COLOUR_STEP, ANY_BOUNDARY, CONTINUATION),
    (END_IMAGE, END_MIN_IMAGE, END_RIDGE, END_IMAGE_AND_DEPTH),
)
"""The mask of the features whose values depend on the image."""
DEPTH_FIT_FEATURES = [
    *(INLIER_AREA, FIT, TIGHT_FIT, NORMAL_FIT, INLIER, NEAR_FREE, FREE, THROUGH),
    *(MASK_COVERAGE, CREASE_FIT, SHAPE_CORRELATION),
]
"""The features that an error in the measured depth changes together."""
