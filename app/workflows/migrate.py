"""Convert all label files of formats 1 to 3 at once. Otherwise each layer is converted when it is first changed."""

from scanmend.app.io.items import Item
from scanmend.app.project.project import Project
from scanmend.app.utils.batch_report import BatchReport
from scanmend.app.utils.parallel import parallel_map
from scanmend.app.utils.progress import ProgressCallback, ignore_progress


def migrate_store(project: Project, progress_callback: ProgressCallback = ignore_progress) -> BatchReport:
    """Convert the records of the project's items. An interrupted conversion loses nothing, and can be repeated."""

    def migrate_item(item: Item) -> None:
        with project.write_record(item) as (writer, _):
            writer.migrate_files()

    records = project.map_records()
    items = [
        item for item, record in records.items() if record.errors or any(file.is_legacy for file in record.label_files)
    ]
    return BatchReport("Converted", "item").count_results(
        progress_callback(parallel_map(migrate_item, items), len(items))
    )
