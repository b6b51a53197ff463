"""The Training dock."""

import json
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDoubleSpinBox, QHBoxLayout, QScrollArea, QTabWidget, QVBoxLayout, QWidget

from scanmend.app.core.counts import format_count
from scanmend.app.models import promotion, registry
from scanmend.app.models.model_card import ModelCard
from scanmend.app.tasks.registry import get_task
from scanmend.app.utils.atomic_write import write_json
from scanmend.app.workflows.training.destination import CHECKPOINT_DIRECTORY
from scanmend.widgets.panels.run_history import RunCurves, RunNetwork, TrainingRun
from scanmend.widgets.panels.training_plots import TrainingPlots
from scanmend.widgets.panels.training_results import TrainingResults, get_parent_name
from scanmend.widgets.session.predictor import Predictor
from scanmend.widgets.session.scores import ProjectScores
from scanmend.widgets.session.snapshot_combo import SnapshotCombo
from scanmend.widgets.session.trainer import Trainer
from scanmend.widgets.session.workspace import Workspace
from scanmend.widgets.style import theme
from scanmend.widgets.style.forms import FormDialog, parse_path_field

_SIMULATED_SCAN_COUNT = 40
_DEFAULT_MINUTES = 3
_MAX_LISTED_CLASSES = 6


class TrainingPanel(QWidget):
    """Fine-tunes the current model on the approved items in a child process, while labelling continues."""

    def __init__(
        self,
        workspace: Workspace,
        predictor: Predictor,
        project_scores: ProjectScores,
        show_comparison: Callable[[], object],
    ) -> None:
        super().__init__()
        self._workspace, self._predictor, self._project_scores, self._show_comparison = (
            workspace,
            predictor,
            project_scores,
            show_comparison,
        )
        self.trainer, self.plots = Trainer(self), TrainingPlots(workspace)
        self.results = TrainingResults(lambda task: predictor.model_names[task])
        self.extra_projects: list[Path] = []
        self.is_from_scratch, self.parameters = False, dict[str, float]()
        self.snapshot_name: str | None = None
        self._active_run: tuple[str, Path, float] | None = None
        """The task, output directory and duration in seconds of the active run."""
        self.counts_label, self.status_label = (
            theme.create_label(role="quiet", wrap=True),
            theme.create_label(wrap=True),
        )
        self.minutes_field = QDoubleSpinBox(
            minimum=0.05, maximum=10_000, value=_DEFAULT_MINUTES, decimals=2, suffix=" min"
        )
        theme.configure_text_input(self.minutes_field)
        self.train_button, self.stop_button = (
            theme.create_button("Train", self._start_training),
            theme.create_button("Stop", self.trainer.request_stop),
        )
        self.revert_button = theme.create_button("Revert", self._revert_model)
        self.revert_button.setToolTip("Revert to the current model's parent model")
        self.simulate_button = theme.create_button(
            "Simulate my workcell, and train", partial(self._start_training, simulate=True)
        )
        self.simulate_button.setToolTip("Adds scans of your CAD meshes in a bin like yours, seen by your camera")
        self.tabs = QTabWidget(documentMode=True)
        self.tabs.addTab(self.plots, "Progress")
        self.tabs.addTab(self.results, "Runs")
        self.curves = RunCurves()
        self.network = RunNetwork()
        self.tabs.addTab(self.curves, "History")
        self.tabs.addTab(self.network, "Network")

        controls = QWidget()
        controls.setFixedWidth(270)
        column = QVBoxLayout(controls)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(self.counts_label)
        column.addWidget(theme.create_row(self.minutes_field, self.train_button, self.stop_button, stretch_index=0))
        column.addWidget(
            theme.create_row(theme.create_button("Advanced…", self._open_advanced_settings), self.revert_button)
        )
        column.addWidget(self.simulate_button)
        self.status_label.setAlignment(Qt.AlignmentFlag.AlignTop)
        status_area = QScrollArea(widgetResizable=True)
        status_area.setFrameShape(QScrollArea.Shape.NoFrame)
        status_area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        status_area.setMinimumHeight(self.fontMetrics().height())
        status_area.setWidget(self.status_label)
        column.addWidget(status_area, 1)
        layout = QHBoxLayout(self)
        layout.addWidget(controls)
        layout.addWidget(self.tabs, 1)

        self.trainer.progress_changed.connect(self._on_progress)
        self.trainer.training_finished.connect(self._on_training_finished)
        self.results.comparison_requested.connect(self._open_comparison)
        self.results.run_table.itemSelectionChanged.connect(self._read_runs)
        self.network.variant_requested.connect(self._start_variant)
        workspace.project_opened.connect(self._reset_state)
        for signal in (project_scores.changed, project_scores.scores_reset, predictor.changed):
            signal.connect(self._update_controls)
        self._reset_state()

    def _reset_state(self) -> None:
        self.trainer.kill_process()
        self._active_run, self.extra_projects, self.snapshot_name = None, [], None
        self.status_label.clear()
        self.plots.clear_plots()
        self._list_runs(None)

    def _update_controls(self) -> None:
        task = self._predictor.task
        task_metadata = (layers[task] for layers in self._project_scores.metadata.values() if task in layers)
        approved = [metadata for metadata in task_metadata if metadata.status == "approved"]
        origins = Counter(metadata.origin for metadata in approved)
        classes = Counter(name for metadata in approved for name in metadata.classes.values())
        lines = [
            f"{format_count(len(approved), get_task(task).noun)} with approved {task}",
            *(
                ", ".join(f"{name}: {count}" for name, count in counter.most_common(_MAX_LISTED_CLASSES))
                for counter in (origins, classes)
            ),
        ]
        if self.snapshot_name:
            lines = [f"Trains on the snapshot {self.snapshot_name}"]
        self.counts_label.setText(
            "\n".join([*filter(None, lines), *(f"and {path.name}" for path in self.extra_projects)])
        )
        self.train_button.setEnabled(self._active_run is None)
        self.network.train_button.setEnabled(self._active_run is None)
        self.simulate_button.setEnabled(self._active_run is None and not get_task(task).uses_image_sets)
        self.stop_button.setEnabled(self._active_run is not None)
        self.revert_button.setEnabled(self._predictor.model_name in self.results.cards)
        self.results.mark_current_model()

    def _start_variant(self, text: str) -> None:
        try:
            self._start_training(json.loads(text))
        except json.JSONDecodeError as error:
            self._workspace.show_warning(f"These settings are not JSON: {error}")

    def _start_training(self, variant: object = None, *, simulate: bool = False) -> None:
        """Start a run. If given, `variant` is the content of a `params.json`, and is trained from scratch."""
        workspace = self._workspace
        project = self._workspace.project
        task = self._predictor.task
        name = self._predictor.model_name
        assert project is not None
        minutes = self.minutes_field.value()
        parameters = dict(self.parameters) if variant is None else variant
        initial_model = "scratch" if self.is_from_scratch or variant is not None else name
        if (
            not simulate
            and not self.extra_projects
            and not self.snapshot_name
            and not any(self._project_scores.get_status(item) == "approved" for item in project.list_task_items(task))
        ):
            workspace.show_warning(
                f"No {task} labels are approved yet. Correct a few, and press Enter on each to approve it."
            )
            return

        def prepare_run() -> Path:
            workspace.flush_writes()
            write_json(project.store / "parameters.json", parameters)
            return registry.get_next_model_directory(project, task)

        def launch_process(output_directory: Path) -> None:
            self._active_run = task, output_directory, 60 * minutes
            options = [
                "--task",
                task,
                "--out",
                str(output_directory),
                f"--from={initial_model}",
                "--minutes",
                str(minutes),
            ]
            options += ["--simulate", str(_SIMULATED_SCAN_COUNT)] * simulate
            options += [f"--snapshot={self.snapshot_name}"] if self.snapshot_name else []
            self.trainer.start_training(
                project, self.extra_projects, [*options, "--params", str(project.store / "parameters.json")]
            )

        workspace.document_closing.emit()
        self._active_run = task, Path(), 0
        self.plots.clear_plots()
        self.tabs.setCurrentWidget(self.plots)
        self.status_label.setText("Preparing…")
        self._update_controls()
        workspace.background_worker.submit_request("train", prepare_run, launch_process, self._on_training_finished)

    def _on_progress(self, progress: dict[str, Any]) -> None:
        assert self._active_run
        remaining_seconds = max(round(self._active_run[2] - progress["seconds"]), 0)
        self.status_label.setText(f"{remaining_seconds // 60}:{remaining_seconds % 60:02d} left")
        self.plots.add_progress(progress)
        if progress["checkpoint"]:
            self.plots.show_checkpoint(self._active_run[1] / CHECKPOINT_DIRECTORY / "last")

    def _on_training_finished(self, error_message: str) -> None:
        run, self._active_run = self._active_run, None
        self.status_label.setText(error_message)
        if error_message:
            self._workspace.show_warning(error_message)
        elif run:
            self.plots.show_checkpoint(run[1])
            self._list_runs(run[1].name)
        self._update_controls()

    def _list_runs(self, new_model_name: str | None) -> None:
        project = self._workspace.project

        def on_runs_listed(cards: dict[str, ModelCard]) -> None:
            if new_model_name in cards:
                card = cards[new_model_name]
                if rejection_reason := promotion.get_rejection_reason(card):
                    outcome = f"{self._predictor.model_names[card.task]} stays current. {rejection_reason}"
                else:
                    self._predictor.select_model(new_model_name, card.task)
                    outcome = f"{new_model_name} is now current."
                self.status_label.setText(f"{promotion.describe_validation(card)} {outcome}")
                self.tabs.setCurrentWidget(self.results)
                self._predictor.model_list_changed.emit()
            self.results.show_runs(cards, new_model_name or self.results.current_run_name)
            self._read_runs()
            self._update_controls()

        if project is not None:
            self._workspace.background_worker.submit_request(
                ("runs", new_model_name),
                lambda: registry.read_cards(registry.get_models_directory(project)),
                on_runs_listed,
            )

    def _read_runs(self) -> None:
        project, names = self._workspace.project, self.results.selected_run_names

        def on_runs_read(runs: dict[str, TrainingRun]) -> None:
            self.curves.show_runs(runs)
            self.network.show_run(next(reversed(runs.values()), TrainingRun([], {}, "")))

        if project is not None:
            models_directory = registry.get_models_directory(project)
            self._workspace.background_worker.submit_request(
                "history",
                lambda: {name: TrainingRun.from_directory(models_directory / name) for name in names},
                on_runs_read,
            )

    def _revert_model(self) -> None:
        self._predictor.try_select_model(
            get_parent_name(self.results.cards[self._predictor.model_name]) or self._predictor.task
        )
        self.status_label.clear()

    def _open_comparison(self, run: str, item_name: str) -> None:
        project, card, predictor = self._workspace.project, self.results.cards[run], self._predictor
        assert project is not None
        if item := next(
            (item for item in project.all_items if f"{project.directory.name}/{item.name}" == item_name), None
        ):
            predictor.preview_model(run, card.task)
            self._workspace.show_item(item)
            self._show_comparison()

    def _open_advanced_settings(self) -> None:
        def apply_settings() -> None:
            self.snapshot_name = snapshot_combo.snapshot_name
            self.is_from_scratch = scratch_check_box.isChecked()
            self.parameters = {name: field.value() for name, field in fields.items() if field.value() > field.minimum()}
            self.parameters |= {"seed": int(self.parameters["seed"])} if "seed" in self.parameters else {}
            self.extra_projects = [parse_path_field(extra_project_field)] if extra_project_field.text().strip() else []
            self._update_controls()

        dialog = FormDialog(self, "Training settings", "Apply", apply_settings)
        snapshot_combo = SnapshotCombo(self._workspace, self.snapshot_name)
        dialog.form.addRow("Version", snapshot_combo)
        scratch_check_box = theme.create_check_box("From scratch", self.is_from_scratch)
        fields = {
            "learning_rate": QDoubleSpinBox(decimals=5, maximum=0.1, singleStep=1e-4),
            "rehearsal": QDoubleSpinBox(minimum=-0.05, maximum=0.95, singleStep=0.05),
            "seed": QDoubleSpinBox(decimals=0, maximum=1e6),
        }
        for text, (name, field) in zip(
            ("Learning rate", "Fraction of simulated data", "Seed"), fields.items(), strict=True
        ):
            field.setSpecialValueText("Default")
            field.setValue(self.parameters.get(name, field.minimum()))
            dialog.form.addRow(text, field)
        extra_project_field = dialog.add_path_field(
            "Also train on", next(iter(self.extra_projects), None), "Another project"
        )
        dialog.form.addRow("", scratch_check_box)
        dialog.open()
