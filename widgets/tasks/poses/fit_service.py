"""Runs the pose fitter on a worker thread: the user's requests in order, and in between the assessment of poses."""

import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import QObject, Signal

from scanmend.app.models.registry import load_part_model
from scanmend.app.project.project import Project
from scanmend.app.tasks.poses.layer import LAYER, Pose
from scanmend.app.tasks.poses.mesh_library import MeshLibrary
from scanmend.app.tasks.poses.overlap import compute_adjacency
from scanmend.app.tasks.poses.reversal import assess_with_reversal
from scanmend.widgets.session.documents import ScanDocument
from scanmend.widgets.session.workers import Worker
from scanmend.widgets.session.workspace import Workspace

if TYPE_CHECKING:
    from scanmend.app.tasks.poses.fitting import FitAssessment, Neighbours, PoseFitter

_ASSESSMENT_SLICE_SECONDS = 0.1
"""Assessment delivers its results after this time, so that a request does not wait for all poses."""

type FitJob = Callable[[PoseFitter], Callable[[], object]]
"""Runs on the worker thread, and returns the callback that applies its result on the GUI thread."""


@dataclass(frozen=True, eq=False)
class FitRequest:
    """One use of the fitter."""

    create_job: Callable[[], FitJob | None]
    """Called on the GUI thread after all earlier requests were applied. None needs no fitter."""
    provisional_pose: Pose | None = None
    """Displayed while the request is pending."""
    apply_fallback: Callable[[], object] = lambda: None
    """Called instead of the job's callback if the job fails, or if the scan is closed first."""


def list_neighbours(library: MeshLibrary, poses: dict[int, Pose], excluded_id: int) -> Neighbours:
    """Return the `poses` other than `excluded_id`, each with its mesh."""
    return [(library[pose.object], pose) for pose in poses.values() if pose.id != excluded_id]


class FitService(QObject):
    """Serves the current scan of `workspace`."""

    changed = Signal()
    """Emitted when `provisional_poses` or an assessment changes."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._workspace = workspace
        self._worker = Worker("poses", self)
        self._requests: list[FitRequest] = []
        """The first is running."""
        self._assessments: dict[Hashable, FitAssessment] = {}
        """By the pose and the poses adjacent to it, so that an edit outdates only those around it."""
        self._has_failed = False

    @property
    def is_busy(self) -> bool:
        """Whether a request is pending."""
        return bool(self._requests)

    @property
    def provisional_poses(self) -> list[Pose]:
        """The provisional poses of the pending requests."""
        return [request.provisional_pose for request in self._requests if request.provisional_pose]

    def submit_request(self, request: FitRequest) -> None:
        """Queue `request` after those that are pending."""
        self._requests.append(request)
        if len(self._requests) == 1:
            self._start_request()
        self.changed.emit()

    def flush_requests(self) -> None:
        """Apply the fallback of each pending request, and discard all assessments."""
        requests, self._requests = self._requests, []
        for request in requests:
            request.apply_fallback()
        self._worker.cancel_requests()
        self._assessments, self._has_failed = {}, False

    def get_assessments(self, library: MeshLibrary, poses: dict[int, Pose]) -> dict[int, FitAssessment]:
        """Return the known assessments of `poses` by id, and start to compute the others."""
        signatures = [(pose.id, library[pose.object], pose.pose.tobytes()) for pose in poses.values()]
        keys = {
            instance_id: (instance_id, *(signatures[index] for index in np.flatnonzero(is_adjacent)))
            for instance_id, is_adjacent in zip(poses, compute_adjacency(library, [*poses.values()]), strict=True)
        }
        missing_keys = {instance_id: key for instance_id, key in keys.items() if key not in self._assessments}
        if missing_keys and not self._requests and not self._has_failed:
            self._submit_job("assess", partial(self._assess_poses, library, poses, missing_keys), self._stop_assessing)
        return {instance_id: self._assessments[key] for instance_id, key in keys.items() if key in self._assessments}

    def _assess_poses(
        self, library: MeshLibrary, poses: dict[int, Pose], keys: Mapping[int, Hashable], fitter: PoseFitter
    ) -> Callable[[], None]:
        deadline, assessments = time.monotonic() + _ASSESSMENT_SLICE_SECONDS, {}
        for instance_id, key in keys.items():
            if key not in self._assessments:
                pose = poses[instance_id]
                neighbours = list_neighbours(library, poses, instance_id)
                assessments[key] = assess_with_reversal(fitter, library[pose.object], pose, neighbours)
                if time.monotonic() > deadline:
                    break

        def store_assessments() -> None:
            self._assessments |= assessments
            self.changed.emit()

        return store_assessments

    def _stop_assessing(self, error_message: str) -> None:
        self._has_failed = True
        self._workspace.show_warning(error_message)

    def _start_request(self) -> None:
        request = self._requests[0]

        def finish_request(callback: Callable[[], object]) -> None:
            del self._requests[0]
            callback()
            if self._requests:
                self._start_request()
            self.changed.emit()

        def on_error(error_message: str) -> None:
            self._workspace.show_warning(error_message)
            finish_request(request.apply_fallback)

        if job := request.create_job():
            self._submit_job("fit", lambda fitter: partial(finish_request, job(fitter)), on_error)
        else:
            finish_request(request.apply_fallback)

    def _submit_job(self, key: str, job: FitJob, on_error: Callable[[str], object]) -> None:
        project, document = self._workspace.project, self._workspace.document
        assert isinstance(document, ScanDocument)
        self._worker.submit_request(key, lambda: job(_get_fitter(project, document)), lambda apply: apply(), on_error)


def _get_fitter(project: Project | None, document: ScanDocument) -> PoseFitter:
    from scanmend.app.tasks.poses.fitting import PoseFitter

    part_model = load_part_model(project)
    fitter: PoseFitter | None = document.tool_cache.get(LAYER)
    if fitter is None or fitter.part_model is not part_model:
        fitter = document.tool_cache[LAYER] = PoseFitter(document.scan, part_model)
    return fitter
