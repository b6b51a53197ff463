"""The artefacts task in the window."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from scanmend.app.core.counts import format_count
from scanmend.app.core.layer_types import ARTEFACTS
from scanmend.app.core.prediction import Prediction
from scanmend.widgets.panels.inspector import Section
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.plugin_api.task_ui import ScanTaskUI
from scanmend.widgets.session.commands import Command, Menus
from scanmend.widgets.style import theme
from scanmend.widgets.tasks.artefacts.drawing import HIDE_ARTEFACTS, ArtefactDrawing
from scanmend.widgets.tasks.artefacts.region_stepper import RegionStepper
from scanmend.widgets.tasks.default_ui import MaskEditController
from scanmend.widgets.tools import scan_tools
from scanmend.widgets.tools.tool import Tool


class ArtefactsUI(ScanTaskUI):
    """The scan tools, the Hide artefacts toggle, and the commands that step through the flagged regions."""

    name = ARTEFACTS.name
    display_settings = (HIDE_ARTEFACTS,)

    def __init__(self, context: AppContext) -> None:
        super().__init__(context, ArtefactDrawing(), MaskEditController(context.editing))
        self.region_stepper = RegionStepper(context)

    def create_tools(self) -> Iterable[Tool]:
        return scan_tools.SCAN_TOOLS

    def create_menus(self) -> Menus:
        stepper = self.region_stepper
        return {
            "Edit": [
                Command(
                    "unflag_region",
                    "Unflag this region",
                    "flag-off-outline",
                    "Del",
                    stepper.unflag_region,
                    lambda: stepper.has_region,
                    hint="Marks the points of the framed region as good.",
                )
            ],
            "Scan": [
                Command(
                    f"{direction}_region",
                    f"{direction.capitalize()} flagged region",
                    icon,
                    shortcut,
                    partial(stepper.step_region, offset),
                    self.is_active,
                    is_auto_repeating=True,
                    hint="Zooms to each region of artefacts in turn, largest first.",
                )
                for direction, icon, shortcut, offset in (
                    ("previous", "chevron-left", ",", -1),
                    ("next", "chevron-right", ".", 1),
                )
            ],
            "View": [
                self.context.create_toggle_command(
                    "hide_artefacts", "Hide artefacts", "eye-off-outline", "H", self.is_active
                )
            ],
        }

    def create_sections(self) -> Iterable[Section]:
        self.hide_check_box = theme.create_action_check_box(self.context.actions["hide_artefacts"])
        self.region_label = theme.create_label(self.region_stepper.description)
        self.context.display.changed.connect(lambda: self.region_label.setText(self.region_stepper.description))
        buttons = (
            theme.create_action_button(self.context.actions[name])
            for name in ("previous_region", "next_region", "unflag_region")
        )
        return [
            Section(self.hide_check_box, is_above_model=True),
            Section(theme.create_row(self.region_label, *buttons, stretch_index=0), is_above_model=True),
        ]

    def describe_prediction(self, prediction: Prediction) -> str:
        return f"{format_count(int(np.count_nonzero(prediction.values)), 'point')} flagged"
