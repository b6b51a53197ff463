"""Detect a CAD mesh that is read in the wrong unit, by searching the scan for it at the other plausible sizes.

The check never changes a unit. It raises `MeshUnitError`, and only the user's answer is stored, so that a unit cannot
differ between scans or change under stored poses.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from threading import Lock
from weakref import WeakKeyDictionary

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.hints import Hint
from scanmend.app.core.scan import Scan
from scanmend.app.project.settings import METRES_PER_MESH_UNIT
from scanmend.app.tasks.poses.mesh_library import CadMesh, MeshLibrary
from scanmend.app.tasks.poses.prediction import PosePrediction

UNIT_NAMES = {"mm": "millimetres", "cm": "centimetres", "m": "metres", "in": "inches"}
_MIN_FIT_SCORE = 0.65
"""The score above which a pose is evidence for its mesh's unit."""
_DECISIVE_SCORE = 0.8
"""Above this score, a well resolved pose confirms its unit, and a pose in another unit always raises the question."""
_MIN_EXTENT_PIXELS = 12
"""A shorter mesh has too few points for a reliable pose."""
_MIN_CONFIRMING_EXTENT_PIXELS = 40
"""A shorter mesh can fit a detail of a larger object, so its pose alone does not confirm its unit."""
_MAX_EXTENT_RATIO = 5
_MAX_CANDIDATE_EXTENT_RATIO = 1.2
"""Both are multiples of the scan's width: the limit for any mesh, and for a unit to be worth a search."""
_MAX_SEARCH_COUNT = 3
"""The number of scans, with a pose and without one, after which a mesh's other units are no longer tried."""

type PoseEstimator = Callable[[MeshLibrary], PosePrediction]


class MeshUnitError(ScanmendError):
    """The unit of a mesh is in doubt.

    `values` has its `mesh_name`, the `extents` that it has in each unit, in metres, and the `fitting_unit`, if any.
    """


@dataclass
class _Evidence:
    """What the scans of this process have shown about the unit of one mesh."""

    is_confirmed: bool = False
    fitting_unit: str | None = None
    search_counts: Counter[bool] = field(default_factory=Counter)
    """By whether the scan had a pose of the mesh in its present unit."""
    lock: Lock = field(default_factory=Lock)
    """Held during a search, so that concurrent scans use its result."""


_evidence: WeakKeyDictionary[CadMesh, _Evidence] = WeakKeyDictionary()


def estimate_with_unit_check(scan: Scan, library: MeshLibrary, estimate_poses: PoseEstimator) -> PosePrediction:
    """Return `estimate_poses(library)` for `scan`, with notes on unconfirmed units, or raise `MeshUnitError`."""
    if not scan.valid.any() or not scan.is_calibrated:
        return estimate_poses(library)
    check = _UnitCheck(scan, library, estimate_poses)
    meshes = [mesh for mesh in library.list_enabled_meshes() if not mesh.settings.unit]
    for mesh in meshes:
        check.require_plausible_size(mesh)
    prediction = estimate_poses(library)
    notes = [check.check_doubtful_unit(mesh, prediction) for mesh in meshes if check.is_unit_doubtful(mesh)]
    return replace(prediction, notes=(*prediction.notes, *filter(None, notes)))


class _UnitCheck:
    def __init__(self, scan: Scan, library: MeshLibrary, estimate_poses: PoseEstimator) -> None:
        self._library = library
        self._estimate_poses = estimate_poses
        self._spacing = scan.point_spacing
        self._scan_width = max(scan.shape) * scan.point_spacing

    def require_plausible_size(self, mesh: CadMesh) -> None:
        """Raise if `mesh` is far too large, or too small in a guessed unit, or if an earlier scan fitted another."""
        evidence, extent = _evidence.setdefault(mesh, _Evidence()), mesh.box.size[0]
        if evidence.is_confirmed:
            return
        is_too_small = mesh.is_unit_guessed and extent < _MIN_EXTENT_PIXELS * self._spacing
        if evidence.fitting_unit or is_too_small or extent > _MAX_EXTENT_RATIO * self._scan_width:
            raise self._create_error(mesh, self._find_fitting_unit(mesh, _MIN_FIT_SCORE, has_pose=False))

    def is_unit_doubtful(self, mesh: CadMesh) -> bool:
        """Return whether the unit is guessed, or if a part is longer than the scan, as a glTF file in inches is."""
        is_oversized = mesh.box.size[0] > _MAX_CANDIDATE_EXTENT_RATIO * self._scan_width
        return mesh.is_unit_guessed or bool(is_oversized and mesh.info is None and not mesh.is_container)

    def check_doubtful_unit(self, mesh: CadMesh, prediction: PosePrediction) -> str | None:
        """Raise if another unit fits better than the poses in `prediction`. Return a note if none is confirmed."""
        evidence, score = _evidence[mesh], _get_best_score(prediction, mesh.name)
        is_resolved = mesh.box.size[0] >= _MIN_CONFIRMING_EXTENT_PIXELS * self._spacing
        has_pose = any(pose.object == mesh.name for pose in prediction)
        evidence.is_confirmed |= bool(score > _DECISIVE_SCORE and is_resolved)
        if evidence.is_confirmed:
            return None
        min_score = min(max(score, _MIN_FIT_SCORE), _DECISIVE_SCORE)
        if unit := self._find_fitting_unit(mesh, min_score, has_pose=has_pose):
            raise self._create_error(mesh, unit)
        if len(prediction) and not self._list_candidate_units(mesh):
            return None
        return f"{_describe_size(mesh)}. If that is wrong, set its unit with --cad-unit or in Workcell > Mesh settings."

    def _list_candidate_units(self, mesh: CadMesh) -> list[str]:
        min_extent, max_extent = _MIN_EXTENT_PIXELS * self._spacing, _MAX_CANDIDATE_EXTENT_RATIO * self._scan_width
        return [
            unit
            for unit, extent in _compute_extents(mesh).items()
            if METRES_PER_MESH_UNIT[unit] != mesh.metres_per_unit and min_extent <= extent <= max_extent
        ]

    def _find_fitting_unit(self, mesh: CadMesh, min_score: float, *, has_pose: bool) -> str | None:
        """Return the other unit in which `mesh` has the best pose, if that scores above `min_score`."""
        evidence, units = _evidence[mesh], self._list_candidate_units(mesh)
        with evidence.lock:
            if units and not evidence.fitting_unit and evidence.search_counts[has_pose] < _MAX_SEARCH_COUNT:
                evidence.search_counts[has_pose] += 1
                score, unit = max((self._score_unit(mesh, unit), unit) for unit in units)
                evidence.fitting_unit = unit if score > min_score else None
            return evidence.fitting_unit

    def _score_unit(self, mesh: CadMesh, unit: str) -> float:
        prediction = self._estimate_poses(self._library.select_mesh(mesh, METRES_PER_MESH_UNIT[unit]))
        return _get_best_score(prediction, mesh.name)

    def _create_error(self, mesh: CadMesh, fitting_unit: str | None) -> MeshUnitError:
        extents = _compute_extents(mesh)
        if fitting_unit:
            finding = (
                f"but it fits the scan in {UNIT_NAMES[fitting_unit]}, at {1000 * extents[fitting_unit]:,.1f} mm "
                f"({mesh.name}={fitting_unit})"
            )
        else:
            adjective = "large" if mesh.box.size[0] > self._scan_width else "small"
            finding = (
                f"which is too {adjective} for a scan that is {1000 * self._scan_width:,.0f} mm wide. "
                "No other unit fits, so check the scan's depth unit too"
            )
        return MeshUnitError(
            f"{_describe_size(mesh)}, {finding}.",
            path=mesh.path,
            hint=Hint.SET_MESH_UNIT,
            mesh_name=mesh.name,
            extents=extents,
            fitting_unit=fitting_unit,
        )


def _get_best_score(prediction: PosePrediction, mesh_name: str) -> float:
    return max((pose.effective_score for pose in prediction.hypotheses if pose.object == mesh_name), default=0.0)


def _compute_extents(mesh: CadMesh) -> dict[str, float]:
    """Return the length of `mesh` in metres, by the unit that its coordinates are read in."""
    file_extent = float(mesh.box.size[0]) / mesh.metres_per_unit
    return {unit: file_extent * metres for unit, metres in METRES_PER_MESH_UNIT.items()}


def _describe_size(mesh: CadMesh) -> str:
    names = (UNIT_NAMES[unit] for unit, metres in METRES_PER_MESH_UNIT.items() if metres == mesh.metres_per_unit)
    source = f"states no unit, and in {next(names)} it" if mesh.is_unit_guessed else "in its stated unit"
    return f"The mesh {mesh.name} ({mesh.path.name}) {source} is {1000 * mesh.box.size[0]:,.1f} mm long"
