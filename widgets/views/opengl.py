"""Creates OpenGL contexts, and checks for OpenGL before VTK is used, because VTK aborts the process without it."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from importlib import import_module

from PySide6.QtGui import QOpenGLContext, QSurfaceFormat

_MIN_OPENGL_VERSION = 3, 2
NO_OPENGL_MESSAGE = "3D rendering requires OpenGL 3.2, which this system does not provide. On Linux, install Mesa."
_MAX_VTK_DELAY_S = 2.0

vtk_import_allowed = threading.Event()
"""While this is cleared, `load_vtk` waits for up to `_MAX_VTK_DELAY_S`, and leaves the GIL to more urgent work."""
vtk_import_allowed.set()


def create_context() -> QOpenGLContext | None:
    """Create a core profile context that shares no objects with another, or return None if that is impossible."""
    requested_format = QSurfaceFormat()
    requested_format.setVersion(*_MIN_OPENGL_VERSION)
    requested_format.setProfile(QSurfaceFormat.OpenGLContextProfile.CoreProfile)
    requested_format.setRenderableType(QSurfaceFormat.RenderableType.OpenGL)
    requested_format.setSwapInterval(0)  # with vertical sync, each of three views would wait for its own refresh
    context = QOpenGLContext()
    context.setFormat(requested_format)
    is_usable = context.create() and context.format().version() >= _MIN_OPENGL_VERSION
    return context if is_usable else None


@cache
def load_vtk() -> Future[str]:
    """Import VTK on a thread. The future gives an error message, or an empty string on success."""
    return ThreadPoolExecutor(1).submit(_import_vtk)


def _import_vtk() -> str:
    vtk_import_allowed.wait(_MAX_VTK_DELAY_S)
    try:
        for module_name in ("frame_renderer", "point_batches", "renderer"):
            import_module(f"scanmend.widgets.views.{module_name}")
    except ImportError as error:
        return f"VTK failed to load: {error}."
    return ""
