"""Count the clicks to reach overlap F 0.98 on each real table top, by a simulated user: `corrector DATA`.

The simulated user knows the ground truth, tries the tools on the largest errors, and applies the edit with the highest
gain per click. Selecting a part costs one click, a straight stroke two, and a polygon one for each vertex. Key presses
are free, both here and in the polygon baseline.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from scanmend import Scan, load_model
from scanmend.app.core.instance_matching import match_instances
from scanmend.app.core.labels import Labels
from scanmend.app.editing import connectivity, region_growing, selection
from scanmend.app.io.labels.polygons import fill_polygon
from scanmend.app.tasks.parts.editor import PartEditor
from scanmend.app.tasks.parts.metrics import score_parts
from scanmend.benchmarks.masks import trace_polygons
from scanmend.benchmarks.real_data import read_real_scans
from scanmend.benchmarks.tables import print_header, print_row

TARGET_OVERLAP_F = 0.98
_ERROR_REGION_COUNT = 6
"""The number of error regions, largest first, on which the tools are tried."""
_PLANE_SEED_DISTANCE_PX = 25
"""The distance from the nearest part at which the plane tool is clicked."""
_PLANE_TOLERANCES_MM = (3, 6)
_BRUSH_SIZES_PX = (3, 7, 15, 30)
_POLYGON_TOLERANCES_PX = (8, 3, 1.2)


class CandidateEdit(NamedTuple):
    """An edit that the simulated user could make next."""

    click_count: int
    apply: Callable[[], object]


def compute_overlap_f(true_ids: np.ndarray, ids: np.ndarray, scan: Scan) -> float:
    """Return the overlap F of the H x W instance `ids` against `true_ids`, over the valid pixels of `scan`."""
    return score_parts(true_ids, ids, scan.valid)["overlap_f"]


def count_polygon_clicks(scan: Scan, true_ids: np.ndarray) -> int:
    """Count the clicks that drawing the H x W `true_ids` as polygons takes.

    The contours are simplified as far as `TARGET_OVERLAP_F` allows. Parts are drawn from far to near.
    """
    part_ids = sorted(np.unique(true_ids[true_ids > 0]), key=lambda part_id: -scan.depth[true_ids == part_id].mean())
    masks = [
        cv2.morphologyEx((true_ids == part_id).view(np.uint8), cv2.MORPH_CLOSE, np.ones((5, 5))) > 0
        for part_id in part_ids
    ]
    for tolerance_px in np.geomspace(12, 0.3, 40):
        drawn_ids = np.zeros_like(true_ids)
        click_count = 0
        for part_id, mask in zip(part_ids, masks, strict=True):
            for vertices in trace_polygons(mask, tolerance_px):
                drawn_ids.ravel()[fill_polygon(vertices, scan.shape)] = part_id
                click_count += len(vertices)
        if compute_overlap_f(true_ids, drawn_ids, scan) >= TARGET_OVERLAP_F:
            break
    return click_count


def propose_edits(editor: PartEditor, true_ids: np.ndarray) -> Iterator[CandidateEdit]:
    """Yield edits that may bring the labels of `editor` closer to the H x W `true_ids`."""
    scan, ids = editor.scan, editor.values
    assert isinstance(scan, Scan)
    matching = match_instances(true_ids, ids, scan.valid)
    matched_ids = np.zeros(2**16, np.int64)
    matched_ids[np.unique(true_ids[true_ids > 0])] = -1
    matched_ids[matching.true_ids[matching.rows]] = matching.predicted_ids[matching.columns]
    # A true part with no match has a negative id, because its label does not exist yet.
    expected_ids = np.where(matched_ids[true_ids] < 0, -true_ids.astype(np.int64), matched_ids[true_ids])
    regions = []
    for target_id in np.unique(expected_ids[(expected_ids != ids) & scan.valid]).tolist():
        error_mask = ((expected_ids == target_id) & (ids != target_id) & scan.valid).view(np.uint8)
        component_count, components, statistics, _ = cv2.connectedComponentsWithStats(error_mask)
        areas = statistics[:, cv2.CC_STAT_AREA]
        regions += [(areas[index], target_id, components, index) for index in range(1, component_count)]
    for _, target_id, components, index in sorted(regions, key=lambda region: -region[0])[:_ERROR_REGION_COUNT]:
        paint_id = target_id if target_id >= 0 else editor.find_unused_id()
        yield from _propose_region_edits(editor, components == index, paint_id, needs_selection=target_id > 0)
    if len(background := np.flatnonzero(scan.valid & (true_ids == 0))):
        distances = cv2.distanceTransform((true_ids == 0).view(np.uint8), cv2.DIST_L2, 3).ravel()[background]
        seed = int(background[np.abs(distances - _PLANE_SEED_DISTANCE_PX) < 1][-1])
        for tolerance_mm in _PLANE_TOLERANCES_MM:
            plane = region_growing.select_plane(scan, seed, tolerance_mm, behind=False)
            yield CandidateEdit(1, partial(editor.erase_pixels, plane))


def _propose_region_edits(
    editor: PartEditor, region: np.ndarray, target_id: int, *, needs_selection: bool
) -> Iterator[CandidateEdit]:
    """Yield edits that give the H x W mask `region` the id `target_id`. `needs_selection` adds a click to each."""
    scan = editor.scan
    assert isinstance(scan, Scan)
    seed = int(cv2.distanceTransform(region.view(np.uint8), cv2.DIST_L2, 3).argmax())

    def create_paint_edit(click_count: int, indices: np.ndarray, *, protect: bool = False) -> CandidateEdit:
        paint = partial(editor.paint_pixels, indices, target_id, protect=protect)
        return CandidateEdit(click_count + needs_selection, paint)

    if (seed_id := int(editor.values.flat[seed])) and not target_id:
        yield CandidateEdit(1, partial(editor.delete_parts, [seed_id]))
    elif seed_id and needs_selection:
        yield CandidateEdit(2, partial(editor.merge_parts, [seed_id, target_id]))
    selections = [connectivity.flood_fill(scan, editor.values, seed, stop_at_edges=stop) for stop in (True, False)]
    selections += [
        region_growing.select_convex_segment(scan, seed),
        region_growing.select_smooth_surface(scan, seed, 3, 20),
        region_growing.select_smooth_surface(scan, seed, 6, 35),
    ]
    for indices in selections:
        yield from (create_paint_edit(1, indices, protect=protect) for protect in (False, True))
    positions = np.argwhere(region)[:, ::-1].astype(float)
    principal_axis = np.linalg.eigh(np.cov(positions.T, bias=True))[1][:, 1]
    projections = (positions - positions.mean(axis=0)) @ principal_axis
    endpoints = positions[projections.argmin()], positions[projections.argmax()]
    for brush_size in _BRUSH_SIZES_PX:
        stroke = selection.select_stroke(scan.shape, *endpoints, brush_size)
        yield create_paint_edit(2, stroke)
        yield create_paint_edit(2, connectivity.select_surface_component(scan, seed, np.append(stroke, seed)))
    for tolerance_px in _POLYGON_TOLERANCES_PX:
        for vertices in trace_polygons(region, tolerance_px):
            yield create_paint_edit(len(vertices), fill_polygon(vertices, scan.shape))


def correct_labels(editor: PartEditor, true_ids: np.ndarray) -> tuple[int, float]:
    """Edit greedily towards the H x W `true_ids`, and return the click count and the final overlap F."""
    labels = editor.labels
    click_count = 0
    assert isinstance(editor.scan, Scan)
    while (overlap_f := compute_overlap_f(true_ids, editor.values, editor.scan)) < TARGET_OVERLAP_F:
        trials = []
        for edit in list(propose_edits(editor, true_ids)):
            edit.apply()
            if labels.commit_step():
                gain = min(compute_overlap_f(true_ids, editor.values, editor.scan), TARGET_OVERLAP_F) - overlap_f
                trials.append((gain / edit.click_count, edit))
                labels.undo()
        gain_per_click, best_edit = max(trials, key=lambda trial: trial[0])
        if gain_per_click <= 0:
            break
        best_edit.apply()
        labels.commit_step()
        click_count += best_edit.click_count
    return click_count, overlap_f


def main(data_directory: Path) -> None:
    """Print the clicks that correcting the bundled model's predictions takes, beside those for drawing polygons."""
    model = load_model("parts")
    results = []
    for _, scan, truth in read_real_scans(data_directory, "tabletop-test", ".parts.png"):
        true_ids = truth.astype(np.uint16)
        editor = PartEditor(Labels(scan.shape), "parts", model.predict(scan), scan=scan)
        editor.accept_all()
        editor.labels.commit_step()
        results.append((*correct_labels(editor, true_ids), count_polygon_clicks(scan, true_ids)))
    click_counts, overlap_scores, polygon_click_counts = np.array(results).T
    is_edited = click_counts > 0
    print_header(
        "Scans",
        "Needed no click",
        f"Reached {TARGET_OVERLAP_F}",
        "Clicks on the others",
        "Clicks to draw those as polygons",
    )
    print_row(
        len(results),
        (~is_edited).sum(),
        (overlap_scores >= TARGET_OVERLAP_F).sum(),
        int(click_counts.sum()),
        int(polygon_click_counts[is_edited].sum()),
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
