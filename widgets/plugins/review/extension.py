"""The commands of the Review menu that set statuses and step through the work that is waiting."""

from collections.abc import Iterable, Mapping
from functools import partial

from scanmend.app.core.authors import get_author
from scanmend.app.editing.layer_editor import LayerEditor
from scanmend.app.project.user_file import set_author
from scanmend.app.review.item_index import Facet
from scanmend.widgets.panels.inspector import Section
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.plugin_api.extension import Extension
from scanmend.widgets.plugin_api.task_ui import TaskUI
from scanmend.widgets.plugins.review.bulk import BulkCommands
from scanmend.widgets.plugins.review.comments import TOOL_NAME, CommentController
from scanmend.widgets.plugins.review.dialogs import TextDialog
from scanmend.widgets.plugins.review.note_writer import NoteWriter
from scanmend.widgets.plugins.review.section import ReviewSection
from scanmend.widgets.session.commands import Command, Menus
from scanmend.widgets.session.editing import SELECT_TOOL_NAME
from scanmend.widgets.session.item_listing import SortOrder
from scanmend.widgets.session.statuses import Flag
from scanmend.widgets.tools.tool import Tool


class ReviewExtension(Extension):
    """Adds review statuses, comments, tags, and the commands for several items."""

    def __init__(self, context: AppContext) -> None:
        super().__init__(context)
        self._note_writer = NoteWriter(context)
        self.comments = CommentController(context, self._note_writer)
        self._bulk_commands = BulkCommands(context, self._note_writer)
        context.item_listing.menu_requested.connect(self._bulk_commands.populate_menu)

    @property
    def is_idle(self) -> bool:
        return not self._note_writer.pending_count

    def create_menus(self) -> Menus:
        context, listing = self.context, self.context.item_listing
        has_project, has_item, has_labels = context.has_project, context.has_item, context.has_labels
        submit = partial(context.editing.set_review_status, "submitted")

        def is_pinning() -> bool:
            return context.editing.tool == TOOL_NAME

        def toggle_tool() -> None:
            context.editing.set_tool(SELECT_TOOL_NAME if is_pinning() else TOOL_NAME)

        def add_comment() -> None:
            self.comments.prompt_for_comment(context.predictor.task)

        def edit_tags() -> None:
            self._bulk_commands.prompt_for_tags([context.workspace.item] if context.workspace.item else [])

        def select_all() -> None:
            listing.set_selection(listing.match_mask)

        return {
            "Review": [
                Command("submit", "Submit for review", "send-outline", "Shift+Return; Shift+Enter", submit, has_item),
                Command("reject", "Reject", "close-circle-outline", "Shift+R", self._reject_labels, has_labels),
                Command("draft", "Back to draft", "pencil-outline", "Shift+B", self._revert_to_draft, has_labels),
                None,
                Command("next_submitted", "Next that awaits review", "", "F7", self._show_submitted, has_project),
                Command("next_rejected", "Next that came back to me", "", "F8", self._show_rejected, has_project),
                Command("label_errors", "Find likely label errors", "", "", self._find_label_errors, has_project),
                None,
                Command(
                    "pin_comment",
                    "Pin a comment",
                    "map-marker-plus-outline",
                    "Shift+N",
                    toggle_tool,
                    has_item,
                    is_pinning,
                ),
                Command("add_comment", "Comment on the item…", "comment-plus-outline", "", add_comment, has_item),
                Command("edit_tags", "Tags…", "tag-outline", "Ctrl+Shift+T", edit_tags, has_item),
                Command("select_all_items", "Select all listed items", "", "Ctrl+Shift+A", select_all, has_project),
                None,
                Command("author", "Your name…", "account-outline", "", self._prompt_for_author),
            ]
        }

    def create_tools_for_task(self, task_ui: TaskUI) -> Iterable[Tool]:
        return [self.comments.create_tool(task_ui)]

    def create_sections(self) -> Iterable[Section]:
        self.section = ReviewSection(self.context, self.comments)
        return [Section(self.section, is_above_model=True)]

    def _reject_labels(self) -> None:
        """Ask for a reason first, unless an open comment already gives one."""
        context, item = self.context, self.context.workspace.item
        add_comment = self.comments.bind_comment(context.predictor.task)

        def reject(reason: str) -> None:
            if reason:
                add_comment(reason)
            if context.workspace.item == item:
                context.editing.set_review_status("rejected")

        if context.project_scores.get_state(item).notes.open_comments:
            reject("")
        elif context.workspace.acquire_edit_lock():
            TextDialog(context.window, "Reject", "Reject", "Optional: what should be corrected?", reject).open()

    def _revert_to_draft(self) -> None:
        self.context.editing.apply_task_edit(LayerEditor, lambda editor: editor.set_review_status("draft"))

    def _show_submitted(self) -> None:
        self._step_through({Facet.STATUS: {"submitted"}}, f"No {self.context.predictor.task} labels await review.")

    def _show_rejected(self) -> None:
        author, task = get_author(), self.context.predictor.task
        filters = {Facet.STATUS: {"rejected"}, Facet.AUTHOR: {author}}
        self._step_through(filters, f"No {task} labels by {author} are rejected.")

    def _step_through(self, filters: Mapping[Facet, set[str]], empty_message: str) -> None:
        if not self.context.item_listing.show_next_match(filters):
            self.context.workspace.show_message(empty_message)

    def _find_label_errors(self) -> None:
        context, listing = self.context, self.context.item_listing
        approved_filter = {Facet.STATUS: {"approved"}}

        def show_suspects() -> None:
            filters = approved_filter | {Facet.FLAG: {str(Flag.LABEL_ERROR)}}
            if not listing.match_filters(filters).any():
                context.workspace.show_message("The model confidently disagrees with no approved labels.")
                return
            listing.set_query(filters, SortOrder.SUSPICION)
            context.workspace.show_item(context.workspace.ordered_items[0])
            context.display.update_style(view_layout="compare_2d")

        if items := listing.index.get_items(listing.match_filters(approved_filter)):
            context.project_scores.predict_items(items, on_scored=show_suspects)
        else:
            context.workspace.show_message(f"No {context.predictor.task} labels are approved yet.")

    def _prompt_for_author(self) -> None:
        workspace = self.context.workspace

        def store_author(name: str) -> None:
            workspace.background_worker.submit_request(
                "author", partial(set_author, name), lambda _: workspace.show_message(f"You are {get_author()}.")
            )

        hint = "It is recorded with your labels, reviews and comments, and shown to others while you edit an item."
        dialog = TextDialog(self.context.window, "Your name", "Apply", hint, store_author)
        dialog.field.setText(get_author())
        dialog.field.selectAll()
        dialog.open()
