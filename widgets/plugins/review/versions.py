"""The commands that merge copies and manage snapshots."""

from scanmend.app.tasks.registry import list_task_names
from scanmend.widgets.plugin_api.extension import Extension
from scanmend.widgets.session.commands import Command, Menus


class VersionExtension(Extension):
    """Opens the dialogs of `merge`, `snapshot` and `diff`. They are imported lazily, to keep start-up fast."""

    def create_menus(self) -> Menus:
        has_project = self.context.has_project
        return {
            "Review": [
                Command("merge_copy", "Merge a colleague's copy…", "call-merge", "", self._open_merge, has_project),
                Command("snapshot", "Take a snapshot…", "camera-plus-outline", "", self._open_snapshot, has_project),
                Command("diff", "Changes since a snapshot…", "file-compare", "", self._open_diff, has_project),
            ]
        }

    def _open_merge(self) -> None:
        from scanmend.widgets.plugins.review.version_dialogs import MergeDialog

        MergeDialog(self.context.window, self.context.workspace).open()

    def _open_snapshot(self) -> None:
        from scanmend.widgets.plugins.review.version_dialogs import SnapshotDialog

        SnapshotDialog(self.context.window, self.context.workspace).open()

    def _open_diff(self) -> None:
        from scanmend.widgets.plugins.review.version_dialogs import DiffDialog

        DiffDialog(self.context.window, self.context.workspace, self._show_layer).show()

    def _show_layer(self, item_name: str, layer: str) -> None:
        workspace = self.context.workspace
        assert workspace.project is not None
        if item := next((item for item in workspace.project.all_items if item.name == item_name), None):
            workspace.show_item(item)
            if layer in list_task_names():
                self.context.predictor.set_task(layer)
        else:
            workspace.show_message(f"{item_name} is no longer in the project.")
