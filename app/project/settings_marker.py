"""The format version in the settings file, which makes earlier releases refuse a store that they would misread.

A store without settings has a marker in place of the file: a version and nothing else.
"""

from pathlib import Path

from scanmend.app.core.errors import wrap_read_errors
from scanmend.app.project import settings
from scanmend.app.utils.atomic_write import encode_json, write_bytes

_MARKER = encode_json({"version": settings.VERSION})
_MAX_MARKER_SIZE = 2 * len(_MARKER)
"""Version control may have changed its line endings."""


def has_settings_file(store_directory: Path) -> bool:
    """Return whether `store_directory` has a settings file that is not the marker."""
    path = store_directory / settings.SETTINGS_FILENAME
    return path.exists() and (path.stat().st_size > _MAX_MARKER_SIZE or path.read_bytes().split() != _MARKER.split())


def read_stored_settings(store_directory: Path) -> settings.Settings:
    """Return the settings in `store_directory`, or the defaults if it has none."""
    return settings.read_settings(store_directory) if has_settings_file(store_directory) else settings.Settings()


def is_settings_file_current(store_directory: Path) -> bool:
    """Return whether `store_directory` has settings or a marker of the current format."""
    path = store_directory / settings.SETTINGS_FILENAME
    with wrap_read_errors(path):
        return path.exists() and settings.read_versioned_json(path, settings.VERSION)[0] == settings.VERSION


def upgrade_settings_file(store_directory: Path) -> None:
    """Rewrite the settings in the current format, or write the marker if there are none."""
    if has_settings_file(store_directory):
        settings.write_settings(store_directory, settings.read_settings(store_directory))
    else:
        write_bytes(store_directory / settings.SETTINGS_FILENAME, _MARKER)
