"""Store the user's preferred author name."""

from scanmend.app.core.authors import USER_FILE_VERSION, get_user_file, read_preferred_author
from scanmend.app.utils.atomic_write import write_json


def set_author(name: str) -> None:
    """Store `name` as the author of this user's future changes. An empty `name` selects the login name."""
    write_json(get_user_file(), {"version": USER_FILE_VERSION, "author": name.strip()})
    read_preferred_author.cache_clear()
