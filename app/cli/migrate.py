"""The `migrate` command."""

from scanmend.app.cli import options
from scanmend.app.cli.terminal import finish_command, track_progress


def run_migrate(directory: options.DirectoryArgument, store_directory: options.StoreOption = None) -> None:
    """Convert all labels of earlier releases now, instead of each layer when it is changed."""
    from scanmend.app.workflows.migrate import migrate_store

    with options.open_project([directory], store_directory, None, None).require_items(None) as project:
        finish_command(migrate_store(project, track_progress))
