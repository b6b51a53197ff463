"""The desktop window, built on Qt, pyqtgraph and VTK."""

import builtins
from importlib import import_module

# To support `from __feature__ import`, which is not used here, PySide replaces `__import__` with a function that reads
# the source of each module that is imported afterwards. That would be a tenth of the start-up time.
_original_import = builtins.__import__
import_module("PySide6.QtCore")
builtins.__import__ = _original_import
