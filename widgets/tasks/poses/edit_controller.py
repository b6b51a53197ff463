"""The edit controller of the poses layer."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from scanmend.app.core.camera import transform_points
from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.layer_metadata import ReviewStatus
from scanmend.app.core.parts import Box3D
from scanmend.app.core.scan import Scan
from scanmend.app.editing.rigid_transforms import align_point_pairs, make_translation
from scanmend.app.tasks.poses import placement
from scanmend.app.tasks.poses.editor import PoseEditor
from scanmend.app.tasks.poses.layer import LAYER, Pose
from scanmend.app.tasks.poses.mesh_library import CadMesh, MeshLibrary
from scanmend.app.tasks.poses.mesh_shape import load_shape
from scanmend.app.tasks.poses.overlap import find_duplicate_id
from scanmend.app.tasks.poses.reversal import reverse_pose
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.session.documents import Document, ScanDocument
from scanmend.widgets.session.editing import EditController
from scanmend.widgets.tasks.poses.fit_service import FitJob, FitRequest, FitService, list_neighbours

if TYPE_CHECKING:
    from scanmend.app.tasks.poses.fitting import Neighbours, PoseFitter

_MIN_PAIR_DISTANCE_RATIO = 0.15
"""A new point pair replaces one whose mesh point is nearer than this fraction of the mesh's length."""
_DUPLICATE_OFFSET_RATIO = 1.1

type PointPair = tuple[np.ndarray, np.ndarray]
"""A point in the mesh's frame, and its target in the camera frame."""


class PoseEditController(EditController):
    """Applies each change of poses as one undo step. Those that need the fitter are applied when it returns."""

    def __init__(self, context: AppContext) -> None:
        super().__init__(context.editing)
        self.library: MeshLibrary | None = None
        """The current scan's meshes, or None until they are loaded."""
        self.mesh_name: str | None = None
        """The file stem of the mesh to place, or None for the best-fitting part."""
        self.fit_service = FitService(context.workspace)
        self.pending_mesh_point: tuple[Pose, np.ndarray] | None = None
        """The first half of a point pair: a pose, and a point in its mesh's frame."""
        self._workspace = context.workspace
        self._pose_cycle: list[Pose] = []
        """The poses that flipping cycles through. The last is the current one."""
        self._cycle_state: object = None
        self._pairs_by_matrix: dict[bytes, list[PointPair]] = {}
        """The point pairs that produced each pose matrix, so that undo also removes the last pair."""
        context.workspace.document_closing.connect(self.fit_service.flush_requests)
        context.workspace.document_closing.connect(self.clear_point_pairs)

    def create_editor(self, document: ScanDocument) -> PoseEditor:
        return self.editing.create_editor(PoseEditor, scan=document.scan)

    @property
    def poses(self) -> dict[int, Pose]:
        """The layer's poses by id. There are none while another layer is current or a mesh is not loaded."""
        if self.editing.task != LAYER or self._workspace.scan is None or not (library := self.library):
            return {}
        poses = self.editing.get_editor(PoseEditor).poses
        return poses if all(pose.object in library for pose in poses.values()) else {}

    @property
    def selected_poses(self) -> list[Pose]:
        """The selected poses. The last is the one that the gizmo, Snap and Flip apply to."""
        poses = self.poses if self.editing.selection else {}
        return [poses[instance_id] for instance_id in self.editing.selection if instance_id in poses]

    def get_mesh(self, pose: Pose) -> CadMesh:
        """Return the mesh of one of `poses`."""
        assert self.library
        return self.library[pose.object]

    def compute_box(self, pose: Pose) -> Box3D:
        """Return the oriented bounding box of one of `poses`, in the camera frame."""
        return load_shape(self.get_mesh(pose)).compute_posed_box(pose.pose)

    def set_poses(self, poses: Iterable[Pose], *, commit: bool = True) -> None:
        """Store and select `poses`. An id of 0 adds a pose. Unless `commit` is true, the undo step stays open."""
        if (library := self.library) and self.editing.task == LAYER and (poses := list(poses)):
            self.editing.apply_edit(
                PoseEditor, lambda editor: self.editing.set_selection(editor.set_poses(library, poses)), commit=commit
            )

    def transform_selected_poses(self, transform: np.ndarray, *, commit: bool = True) -> None:
        """Apply the 4 x 4 camera-frame `transform` to the selected poses."""
        self.set_poses((replace(pose, pose=transform @ pose.pose) for pose in self.selected_poses), commit=commit)

    def delete_selected_poses(self) -> None:
        """Delete the selected poses."""
        if library := self.library:
            self.editing.apply_selection_edit(PoseEditor, lambda editor, ids: editor.delete_poses(library, ids))

    def duplicate_selected_poses(self) -> None:
        """Add a copy beside each selected pose, along its short axis that is most parallel to the image."""
        if poses := self.selected_poses:
            box = self.compute_box(poses[-1])
            index = 1 + int(np.abs(box.axes[2, 1:]).argmin())
            corners = np.concatenate([self.compute_box(pose).corners for pose in poses])
            offset = box.axes[:, index] * np.ptp(corners @ box.axes[:, index]) * _DUPLICATE_OFFSET_RATIO
            self.set_poses(replace(pose, id=0, pose=make_translation(offset) @ pose.pose) for pose in poses)

    def reverse_selected_poses(self) -> None:
        """Swap the two ends of each selected pose."""
        self.set_poses(reverse_pose(self.get_mesh(pose), pose) for pose in self.selected_poses)

    def get_point_pairs(self, pose: Pose) -> list[PointPair]:
        """Return the point pairs that produced `pose`."""
        return self._pairs_by_matrix.get(pose.pose.tobytes(), [])

    def add_point_pair(self, pose: Pose, mesh_point: np.ndarray, target_point: np.ndarray) -> None:
        """Align `pose` to its earlier point pairs and a new one, from the mesh's frame to the camera frame."""
        min_distance = _MIN_PAIR_DISTANCE_RATIO * self.compute_box(pose).size[0]
        pairs = [pair for pair in self.get_point_pairs(pose) if np.linalg.norm(pair[0] - mesh_point) > min_distance]
        pairs.append((mesh_point, target_point))
        mesh_points, target_points = np.array(pairs).transpose(1, 0, 2)
        matrix = align_point_pairs(transform_points(pose.pose, mesh_points), target_points) @ pose.pose
        self._pairs_by_matrix[matrix.tobytes()] = pairs
        self.set_poses([replace(pose, pose=matrix)])

    def clear_point_pairs(self) -> None:
        """Discard all point pairs."""
        self._pairs_by_matrix, self.pending_mesh_point = {}, None

    def place_at_pixel(self, pixel: int) -> None:
        """Add the best pose for the part at the flat index `pixel`."""
        if not (meshes := self._list_candidate_meshes()):
            return
        xy = np.array(divmod(pixel, self._scan.shape[1])[::-1]) + 0.5
        width = placement.measure_surface_width(self._scan, xy)
        meshes = placement.select_plausible_meshes(meshes, width)
        mesh = placement.select_mesh_by_length(meshes, width)
        self._place_pose(
            placement.lay_mesh(self._scan, mesh, xy, np.array([1.0, 0])),
            lambda fitter, neighbours: fitter.fit_at_pixel(meshes, pixel, neighbours),
            lambda: self._find_covering_id(np.array([pixel])),
        )

    def place_along_segment(self, start_xy: np.ndarray, end_xy: np.ndarray) -> None:
        """Add a pose that lies between two image positions, with its thicker end at `start_xy`."""
        if not (meshes := self._list_candidate_meshes()):
            return
        scan, library = self._scan, self.library
        assert library
        mesh = placement.select_mesh_by_length(meshes, placement.measure_length(scan, start_xy, end_xy))
        pose = placement.lay_mesh(scan, mesh, (start_xy + end_xy) / 2, end_xy - start_xy)

        def refine_pose(fitter: PoseFitter, neighbours: Neighbours) -> Pose:
            refined_pose = fitter.refine_pose(mesh, pose, neighbours)
            return refined_pose if placement.has_same_ends(scan, mesh, pose, refined_pose) else pose

        self._place_pose(pose, refine_pose, lambda: find_duplicate_id(scan, library, pose, self.poses.values()))

    def place_in_mask(self, mask: np.ndarray) -> None:
        """Add the best pose for the part in the H x W boolean `mask`."""
        if not mask.any() or not (meshes := self._list_candidate_meshes()):
            return
        start_xy, end_xy = placement.measure_mask(mask)
        length = placement.measure_length(self._scan, start_xy, end_xy)
        meshes = placement.select_plausible_meshes(meshes, length)
        mesh = placement.select_mesh_by_length(meshes, length)
        self._place_pose(
            placement.lay_mesh(self._scan, mesh, (start_xy + end_xy) / 2, end_xy - start_xy),
            lambda fitter, neighbours: fitter.fit_in_mask(meshes, mask, neighbours),
            lambda: self._find_covering_id(np.flatnonzero(mask)),
        )

    def apply_mask(self, editor: PoseEditor, mask: np.ndarray, /, *, is_correction: bool) -> None:
        self.place_in_mask(mask)

    def paint_pixels(self, editor: PoseEditor, indices: np.ndarray, /, *, erase: bool, commit: bool) -> None:
        """Fit a mesh to the flat `indices`, or if `erase` delete the poses that are mostly among them."""
        if not erase:
            mask = np.zeros(editor.scan.shape, bool)
            mask.flat[indices] = True
            self.place_in_mask(mask)
        elif self.library:
            areas = np.bincount(editor.values.ravel())
            overlaps = np.bincount(editor.values.ravel()[indices], minlength=len(areas))
            if instance_ids := (np.flatnonzero(2 * overlaps[1:] > areas[1:]) + 1).tolist():
                editor.delete_poses(self.library, instance_ids)

    def refine_selected_pose(self) -> None:
        """Refine the selected pose against the scan, without entering its neighbours."""

        def refine_pose(fitter: PoseFitter, mesh: CadMesh, pose: Pose, neighbours: Neighbours) -> list[Pose]:
            refined_pose = fitter.refine_pose(mesh, pose, neighbours)
            return [] if np.array_equal(refined_pose.pose, pose.pose) else [refined_pose]

        self._update_selected_pose(refine_pose, "Snap found no better pose nearby that is clear of the other poses.")

    def flip_selected_pose(self) -> None:
        """Replace the selected pose with its next alternative hypothesis, cycling back to the first."""

        def find_next_pose(fitter: PoseFitter, mesh: CadMesh, pose: Pose, neighbours: Neighbours) -> list[Pose]:
            def get_state(current: Pose) -> object:
                return fitter, current.id, current.pose.tobytes(), [other.pose.tobytes() for _, other in neighbours]

            alternatives = (
                self._pose_cycle[:-1]
                if get_state(pose) == self._cycle_state
                else fitter.find_alternative_poses(mesh, pose, neighbours)
            )
            self._pose_cycle = [*alternatives[1:], pose, *alternatives[:1]]
            self._cycle_state = get_state(self._pose_cycle[-1])
            return alternatives[:1]

        self._update_selected_pose(find_next_pose, "Flip found no other pose that is clear of the other poses.")

    def set_review_status(self, document: Document, status: ReviewStatus) -> None:
        """Set `status`, and propagate approved poses to the scene's other views that have camera poses."""
        if self.fit_service.is_busy and status in ("approved", "submitted"):
            self.fit_service.flush_requests()
            self._workspace.show_warning(
                f"{document.item.name} is not {status}, because a pose was still being fitted."
            )
            return
        super().set_review_status(document, status)
        assert isinstance(document, ScanDocument)
        if status == "approved" and document.scan.pose is not None and self._workspace.project is not None:
            from scanmend.app.workflows.generate_labels import label_project

            views = [item for item in self._workspace.project if item.path.parent == document.item.path.parent]
            if len(views) > 1:
                propagate = partial(label_project, items=views, task=LAYER)
                self._workspace.run_project_job(
                    "Propagating poses",
                    lambda project, progress_callback: propagate(project, progress_callback=progress_callback),
                    changes_labels=True,
                )

    @property
    def _scan(self) -> Scan:
        assert self._workspace.scan
        return self._workspace.scan

    def _list_candidate_meshes(self) -> Sequence[CadMesh]:
        """Return the chosen mesh, or else the enabled parts. If there is none, show the reason."""
        if not (library := self.library):
            self._workspace.show_warning("No meshes are loaded. Choose them with Workcell > CAD meshes.")
            return []
        if missing_names := {pose.object for pose in self.editing.get_editor(PoseEditor).poses.values()} - {*library}:
            self._workspace.show_warning(f"A pose refers to the mesh {min(missing_names)}. Add it to {library.path}.")
            return []
        if self.mesh_name:
            return [library[self.mesh_name]]
        return [mesh for mesh in library.values() if mesh.is_target] or [*library.values()]

    def _find_covering_id(self, pixels: np.ndarray) -> int:
        """Return the id of the part that is visible at most of the flat indices `pixels`, or 0."""
        overlaps = np.bincount(self.editing.editor.values.ravel()[pixels])
        pose = self.poses.get(int(overlaps.argmax()))
        return pose.id if pose and 2 * overlaps.max() > len(pixels) and not self.get_mesh(pose).is_container else 0

    def _place_pose(
        self, initial_pose: Pose, fit_pose: Callable[[PoseFitter, Neighbours], Pose], find_ignored_id: Callable[[], int]
    ) -> None:
        """Add the result of `fit_pose`, or else `initial_pose`. It replaces a pose that has the same silhouette.

        `find_ignored_id` returns the pose that the user has pointed at, which must not repel its own replacement.
        """
        scan, library = self._scan, self.library
        assert library

        def add_pose(pose: Pose) -> None:
            self.set_poses([replace(pose, id=find_duplicate_id(scan, library, pose, self.poses.values()))])

        def run_job(neighbours: Neighbours, fitter: PoseFitter) -> Callable[[], None]:
            try:
                return partial(add_pose, fit_pose(fitter, neighbours))
            except ScanmendError:  # nothing fits, so the user adjusts the initial pose
                return partial(add_pose, initial_pose)

        def create_job() -> FitJob:
            return partial(run_job, list_neighbours(library, self.poses, find_ignored_id()))

        self.fit_service.submit_request(FitRequest(create_job, initial_pose, partial(add_pose, initial_pose)))

    def _update_selected_pose(
        self, find_poses: Callable[[PoseFitter, CadMesh, Pose, Neighbours], list[Pose]], empty_message: str
    ) -> None:
        """Replace the selected pose with the result of `find_poses`, unless the user changes it in the meantime."""
        is_placing = bool(self.fit_service.provisional_poses)
        initial_selection = self.editing.selection

        def apply_poses(original: Pose, poses: list[Pose]) -> None:
            if not poses:
                self._workspace.show_message(empty_message)
            elif (current := self.poses.get(original.id)) and np.array_equal(current.pose, original.pose):
                self.set_poses(poses)

        def create_job() -> FitJob | None:
            # After a pending placement, the command is meant for the pose that it adds.
            selection, poses = self.editing.selection if is_placing else initial_selection, self.poses
            if not self.library or not selection or (pose := poses.get(selection[-1])) is None:
                return None
            mesh, neighbours = self.get_mesh(pose), list_neighbours(self.library, poses, pose.id)
            return lambda fitter: partial(apply_poses, pose, find_poses(fitter, mesh, pose, neighbours))

        self.fit_service.submit_request(FitRequest(create_job))
