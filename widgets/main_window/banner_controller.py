"""Decides when the banner's message is outdated."""

from PySide6.QtCore import QObject

from scanmend.widgets.main_window.banner import Banner
from scanmend.widgets.plugin_api.app_context import AppContext


class BannerController(QObject):
    """Shows the workspace's messages in `banner`, until the user edits, starts a job or changes the item or model."""

    def __init__(self, context: AppContext, banner: Banner) -> None:
        super().__init__(banner)
        self._context = context
        self._banner = banner
        self._state = self._get_state()
        workspace = context.workspace
        workspace.message_posted.connect(self._show_message)
        context.editing.edit_committed.connect(self._expire_message)
        workspace.jobs.changed.connect(self._on_job_changed)
        for signal in (workspace.item_changed, workspace.saving_changed, context.predictor.changed):
            signal.connect(self._on_state_changed)

    def _has_save_error(self) -> bool:
        writer = self._context.workspace.writer
        return bool(writer and writer.error)

    def _get_state(self) -> tuple[object, ...]:
        return self._context.workspace.item, self._context.predictor.model_name, self._has_save_error()

    def _show_message(self, message: str, is_error: bool) -> None:
        self._state = self._get_state()  # a change that caused the message must not expire it
        self._banner.show_message(message, is_error)

    def _on_job_changed(self) -> None:
        if self._context.workspace.jobs.title:
            self._expire_message()

    def _on_state_changed(self) -> None:
        previous_state, self._state = self._state, self._get_state()
        if self._state != previous_state:
            self._expire_message()

    def _expire_message(self) -> None:
        if not self._has_save_error():
            self._banner.expire_message()
