"""Drawing of the parts layer."""

from scanmend.app.core.colours import Colour
from scanmend.app.core.point_cloud import ScanOrCloud
from scanmend.app.core.scores import Scores
from scanmend.app.project.classes import assign_class_colours
from scanmend.app.tasks.parts.metrics import score_parts
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.session.display import Setting, Style
from scanmend.widgets.views.instances import InstanceDrawing
from scanmend.widgets.views.layer_drawing import LayerSnapshot

COLOUR_BY_CLASS = Setting("by_class", False)


class PartDrawing(InstanceDrawing):
    """Draws parts in a colour per instance, or per class if `COLOUR_BY_CLASS` is set."""

    def __init__(self, context: AppContext) -> None:
        super().__init__(context.editing, context.scan_presenter.primary_canvas)
        self._workspace = context.workspace

    def compute_scores(self, scan: ScanOrCloud, ground_truth: LayerSnapshot, prediction: LayerSnapshot) -> Scores:
        return score_parts(ground_truth.pixels, prediction.pixels, scan.valid)

    def get_fixed_colours(self, snapshot: LayerSnapshot, style: Style) -> dict[int, Colour]:
        project = self._workspace.project
        if project is None or not style.get_setting(COLOUR_BY_CLASS):
            return {}
        hex_colours = assign_class_colours(project, snapshot.metadata.classes.values())
        rgb_colours = {name: bytes.fromhex(hex_colour[1:]) for name, hex_colour in hex_colours.items()}
        return {part_id: (*rgb_colours[name],) for part_id, name in snapshot.metadata.classes.items()}
