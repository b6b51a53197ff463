"""The commands that use all views of a scene. Their dialogs are imported on first use, to keep start-up fast."""

from scanmend.app.core.layer_types import ARTEFACTS
from scanmend.widgets.plugin_api.extension import Extension
from scanmend.widgets.session.commands import Command, Menus
from scanmend.widgets.session.trainer import Trainer


class MultiViewExtension(Extension):
    """Adds the Scan menu's commands that label, train on and mesh the views of a scene."""

    def create_menus(self) -> Menus:
        commands = (
            (
                "label",
                "Label this layer from other views…",
                "checkbox-multiple-marked-outline",
                self._open_label_dialog,
            ),
            ("learn", "Learn from these views…", "school-outline", self._open_learn_dialog),
            ("meshes", "Build meshes…", "triangle-outline", self._open_mesh_dialog),
        )
        is_enabled = self.context.has_scan
        return {
            "Scan": [Command(name, text, icon, "", callback, is_enabled) for name, text, icon, callback in commands]
        }

    def _open_label_dialog(self) -> None:
        from scanmend.widgets.dialogs.multiview import LabelDialog

        LabelDialog(self.context.window, self.context.workspace, self.context.predictor.task).open()

    def _open_learn_dialog(self) -> None:
        from scanmend.widgets.dialogs.learn_from_views import LearnDialog

        if any(trainer.is_running for trainer in self.context.window.findChildren(Trainer)):
            self.context.workspace.show_warning("A model is being trained. Wait for it to finish, or stop it.")
        else:
            LearnDialog(self.context.window, self.context.workspace, self.context.predictor).open()

    def _open_mesh_dialog(self) -> None:
        from scanmend.widgets.dialogs.multiview import MeshDialog

        MeshDialog(
            self.context.window, self.context.workspace, self.context.predictor.model_names[ARTEFACTS.name]
        ).open()
