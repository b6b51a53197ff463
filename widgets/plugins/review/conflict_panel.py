"""The dock in which a merge conflict is settled."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QHideEvent
from PySide6.QtWidgets import QGridLayout, QHBoxLayout, QWidget

from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.review.conflict_regions import ConflictRegion, Layer
from scanmend.app.tasks.registry import get_task
from scanmend.app.workflows.conflicts import VersionComparison
from scanmend.widgets.panels.tables import create_table, fill_table
from scanmend.widgets.plugins.review.comments import create_wrapped_label
from scanmend.widgets.session.statuses import format_signature
from scanmend.widgets.style import theme

CHOICE_TEXTS = {None: "", False: "ours", True: "theirs"}
"""By whether their version is taken."""
_CONTROLS_WIDTH_PX = 330


def describe_version(version: Layer | None) -> str:
    """Return the status, author and time of `version`."""
    if version is None:
        return "deleted"
    metadata: LayerMetadata = version[1]
    return " · ".join(filter(None, (metadata.status, format_signature(metadata.author, metadata.modified_at))))


def _describe_region(region: ConflictRegion, version: Layer | None, instance_ids: tuple[int, ...]) -> str:
    if region.is_whole_layer or version is None:
        return f"The whole layer: {describe_version(version)}"
    if region.our_ids or region.their_ids:
        return ", ".join(f"{version[1].classes.get(number, '')} {number}" for number in instance_ids) or "nothing"
    return f"{(version[0].ravel()[region.indices] > 0).sum():,} of {len(region.indices):,} labelled"


class ConflictPanel(QWidget):
    """Lists the regions in which two versions differ, with the version that is chosen for each."""

    region_selected = Signal(int)
    choice_made = Signal(bool, bool)
    """Emitted with whether their version is taken, and whether the choice applies to all undecided regions."""
    settle_requested = Signal()
    closed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.summary_label = create_wrapped_label()
        self.table = create_table("Region", "Ours", "Theirs", "Mask IoU", "Choice", stretch=False)
        header = self.table.horizontalHeader()
        header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        for column in (1, 2):
            header.setSectionResizeMode(column, header.ResizeMode.Stretch)
        self.table.cellClicked.connect(lambda row, _: self.region_selected.emit(row))
        self.buttons = {
            "Keep ours": theme.create_button("Keep ours  (Alt+←)", lambda: self.choice_made.emit(False, False)),
            "Take theirs": theme.create_button("Take theirs  (Alt+→)", lambda: self.choice_made.emit(True, False)),
            "All ours": theme.create_button("All ours", lambda: self.choice_made.emit(False, True)),
            "All theirs": theme.create_button("All theirs", lambda: self.choice_made.emit(True, True)),
            "Later": theme.create_button("Later", self.closed.emit),
            "Settle": theme.create_button("Settle", self.settle_requested.emit),
        }
        controls = QWidget()
        controls.setFixedWidth(_CONTROLS_WIDTH_PX)
        grid = QGridLayout(controls)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.addWidget(self.summary_label, 0, 0, 1, 2)
        grid.setRowStretch(0, 1)
        for index, button in enumerate(self.buttons.values()):
            grid.addWidget(button, 1 + index // 2, index % 2)
        layout = QHBoxLayout(self)
        layout.addWidget(controls)
        layout.addWidget(self.table, 1)

    def show_comparison(self, comparison: VersionComparison, choices: list[bool | None], current_index: int) -> None:
        """Display the regions of `comparison` with their `choices`, and select the row `current_index`."""
        layer, remaining_count = comparison.conflict.layer, choices.count(None)
        lines = [f"Two versions of the {layer}."]
        if comparison.agreement is not None:
            lines.append(f"Agreement: {comparison.agreement:.3f} ({get_task(layer).metrics.main_title})")
        if remaining_count:
            lines.append(f"Undecided: {remaining_count} of {len(choices)}. Both versions are kept until you settle.")
        else:
            lines.append("Settle saves your choices and deletes the other version.")
        self.summary_label.setText("\n".join(lines))
        rows = [
            (
                number,
                _describe_region(region, comparison.ours, region.our_ids),
                _describe_region(region, comparison.theirs, region.their_ids),
                region.iou,
                CHOICE_TEXTS[choice],
            )
            for number, (region, choice) in enumerate(zip(comparison.regions, choices, strict=True), 1)
        ]
        fill_table(self.table, rows)
        self.table.selectRow(current_index)
        for side in ("ours", "theirs"):
            self.buttons[f"All {side}"].setText(f"{'The rest' if 0 < remaining_count < len(choices) else 'All'} {side}")
        self.buttons["Settle"].setEnabled(not remaining_count)

    def hideEvent(self, event: QHideEvent) -> None:
        if not event.spontaneous():  # otherwise the window was minimised
            self.closed.emit()
