"""User commands, as data from which the menus, toolbars and shortcut dialog are built."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Command:
    """One user command. Two commands may share a shortcut if they are never enabled together."""

    name: str
    text: str
    icon: str
    """The name of a Material Design icon, or an empty string."""
    shortcuts: str
    """Alternative shortcuts, separated by "; "."""
    callback: Callable[[], object]
    is_enabled: Callable[[], object] = lambda: True
    is_checked: Callable[[], bool] | None = None
    is_auto_repeating: bool = False
    """Whether holding the shortcut down repeats the command."""
    button_text: str = ""
    """The text of its button on the main toolbar. If empty, the button has only an icon."""
    is_in_menu: bool = True
    """Whether it has a menu entry. If not, it has only a shortcut."""
    hint: str = ""
    """The description in its tooltip, after its text and shortcut."""


type Menus = dict[str, list[Command | None]]
"""Commands by menu title, such as "Edit". None is a separator."""
