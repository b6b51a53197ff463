"""Composes the frames of a 3D view in the view's own OpenGL window, with no transfer back to the CPU.

There are three layers, so that a change redraws only its own: the geometry, which accumulates in batches; the actors of
the overlays, which are depth-tested against it; and the painted overlays.

The window is a native child, not a `QOpenGLWidget`. That widget makes Qt compose the whole top-level window with
OpenGL, which delays the first image, and under software OpenGL takes longer than drawing the points.
"""

import atexit
import re
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import shiboken6
from PySide6.QtCore import QRect, QSize, Qt, Signal
from PySide6.QtGui import QImage, QOffscreenSurface, QOpenGLContext, QOpenGLExtraFunctions, QPainter, QWindow
from PySide6.QtOpenGL import QOpenGLFramebufferObject, QOpenGLPaintDevice
from PySide6.QtWidgets import QWidget

from scanmend.widgets.views import gl_constants as gl
from scanmend.widgets.views.eye_dome import EyeDomeShader
from scanmend.widgets.views.frame_camera import FrameCamera
from scanmend.widgets.views.opengl import create_context
from scanmend.widgets.views.render_window import RenderWindow

_SOFTWARE_RENDERER_PATTERN = re.compile(r"llvmpipe|softpipe|swrast|swiftshader|software|basic render", re.IGNORECASE)
_TILE_SIZE_PX = 64

type _Framebuffer = tuple[int, tuple[int, int]]
"""An OpenGL name, and the width and height of the region in use."""


class GlWindow(QWindow):
    """An OpenGL window for `context` that covers `widget`. Input passes through it to the widget."""

    exposed = Signal()

    def __init__(self, context: QOpenGLContext, widget: QWidget) -> None:
        super().__init__()
        self.setSurfaceType(QWindow.SurfaceType.OpenGLSurface)
        self.setFormat(context.format())
        self.setFlags(Qt.WindowType.WindowTransparentForInput | Qt.WindowType.WindowDoesNotAcceptFocus)
        self.container = QWidget.createWindowContainer(self, widget)
        """The child of `widget` that owns this window."""
        self.container.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.container.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.container.setGeometry(widget.rect())
        self.container.show()
        self.lower()  # below the banner, which is a native window too

    def exposeEvent(self, _event: object) -> None:
        if self.isExposed():
            self.exposed.emit()


class FrameRenderer:
    """Draws with VTK in `context`, which must be current, and presents in `window`."""

    def __init__(self, context: QOpenGLContext, window: GlWindow) -> None:
        self._context, self.window = context, window
        # PySide would not invalidate the result of `context.extraFunctions`, and then mistake a later object for it.
        self._functions = QOpenGLExtraFunctions(context)
        self.is_software = bool(_SOFTWARE_RENDERER_PATTERN.search(self._functions.glGetString(gl.RENDERER)))
        """Whether OpenGL runs on the CPU."""
        self._geometry_window = RenderWindow()
        self._overlay_window: RenderWindow | None = None
        self._eye_dome_shader: EyeDomeShader | None = None
        self._shaded_framebuffer: QOpenGLFramebufferObject | None = None
        """The last finished geometry, which stays intact while the next frame accumulates."""
        self._result: _Framebuffer | None = None
        self._removed_actors: list[Any] = []
        self._is_closed = False
        # At exit PySide deletes the window before its container, which then crashes.
        atexit.register(self.close)

    @classmethod
    def embed_in_widget(cls, widget: QWidget) -> Self | None:
        """Create a renderer whose window covers `widget`, or return None if OpenGL is unavailable."""
        if (context := create_context()) is None:
            return None
        window = GlWindow(context, widget)
        if not context.makeCurrent(window):
            shiboken6.delete(window.container)
            return None
        renderer = cls(context, window)
        widget.destroyed.connect(lambda: renderer.close())
        return renderer

    @property
    def has_frame(self) -> bool:
        """Whether there is a frame to present."""
        return self._result is not None

    def make_current(self) -> bool:
        """Make the context current, as all drawing methods require. Return False if that is impossible."""
        if self._is_closed or not self._context.makeCurrent(self.window):
            return False
        while self._removed_actors:
            actor = self._removed_actors.pop()
            for render_window in filter(None, (self._geometry_window, self._overlay_window)):
                render_window.remove_actor(actor)
        return True

    def remove_actors(self, actors: Sequence[Any]) -> None:
        """Free `actors` once the context is next current. In another context, VTK would delete that one's buffers."""
        self._removed_actors += actors

    def discard_frame(self) -> None:
        """Make `has_frame` false until the next `draw_overlays`."""
        self._result = None

    def draw_geometry(self, frame: FrameCamera, actors: Sequence[Any], *, clear: bool) -> None:
        """Add `actors` to the geometry layer, after emptying it if `clear` is true."""
        self._geometry_window.set_camera(frame)
        self._geometry_window.draw_actors(actors, clear=clear)
        if self.is_software:  # so that the caller can measure the time
            self._functions.glFinish()

    def shade_geometry(self, frame: FrameCamera, eye_dome_radius: int, region: QRect | None) -> None:
        """Finish the geometry layer, with eye-dome lighting unless `eye_dome_radius`, in rendered pixels, is 0.

        If `region` is given, only these rendered pixels have changed since the last call.
        """
        functions, size = self._functions, QSize(frame.width, frame.height)
        if self._shaded_framebuffer is None or self._shaded_framebuffer.size() != size:
            self._shaded_framebuffer = QOpenGLFramebufferObject(size)
        target = self._shaded_framebuffer.handle(), frame.render_size
        if not eye_dome_radius:
            self._copy_framebuffer((self._geometry_window.framebuffer_id, frame.render_size), target)
            return
        self._eye_dome_shader = self._eye_dome_shader or EyeDomeShader()
        region = region or QRect(0, 0, *frame.render_size)
        functions.glBindFramebuffer(gl.FRAMEBUFFER, target[0])
        functions.glEnable(gl.SCISSOR_TEST)
        functions.glScissor(region.x(), frame.render_size[1] - 1 - region.bottom(), region.width(), region.height())
        self._eye_dome_shader.shade_frame(functions, self._geometry_window.texture_ids, frame, eye_dome_radius)

    def draw_overlays(self, frame: FrameCamera, actors: Sequence[Any]) -> None:
        """Complete `frame` with the overlay `actors`, at full resolution, over the finished geometry layer."""
        assert self._shaded_framebuffer is not None
        self._result = self._shaded_framebuffer.handle(), frame.render_size
        if actors:
            self._overlay_window = window = self._overlay_window or RenderWindow()
            window.set_camera(frame._replace(downscale=1))
            target = window.framebuffer_id, (frame.width, frame.height)
            self._copy_framebuffer(self._result, target)
            geometry = self._geometry_window.framebuffer_id, frame.render_size
            self._copy_framebuffer(geometry, target, gl.DEPTH_BUFFER_BIT)
            window.draw_actors(actors, clear=False)
            self._result = target

    def present_frame(self, painted_overlays: QImage) -> None:
        """Show the last complete frame under the premultiplied `painted_overlays`, which has the window's size."""
        if self._result is None or not self.window.isExposed():
            return
        size = painted_overlays.size()
        self._copy_framebuffer(self._result, (self._context.defaultFramebufferObject(), (size.width(), size.height())))
        self._functions.glDisable(gl.CULL_FACE)
        paint_device = QOpenGLPaintDevice(size)
        with QPainter(paint_device) as painter:
            for region in _find_painted_regions(painted_overlays):
                painter.drawImage(region, painted_overlays.copy(region))
        self._context.swapBuffers(self.window)

    def read_image(self) -> QImage:
        """Return the last complete frame, without the painted overlays, for a screenshot."""
        assert self._result is not None
        framebuffer = QOpenGLFramebufferObject(*self._result[1])
        self._copy_framebuffer(self._result, (framebuffer.handle(), self._result[1]))
        return framebuffer.toImage().convertToFormat(QImage.Format.Format_RGB32)

    def close(self) -> None:
        """Free all OpenGL objects, and delete the window. Further calls do nothing."""
        if self._is_closed:
            return
        self._is_closed = True
        atexit.unregister(self.close)
        surface = QOffscreenSurface()  # the window's native surface may already be destroyed
        surface.setFormat(self._context.format())
        surface.create()
        self._context.doneCurrent()
        self._context.makeCurrent(surface)
        for resource in (self._geometry_window, self._overlay_window, self._eye_dome_shader):
            if resource:
                resource.close()
        self._result = self._shaded_framebuffer = self._eye_dome_shader = None
        self._removed_actors.clear()
        self._context.doneCurrent()
        surface.destroy()
        shiboken6.delete(self._context)
        if shiboken6.isValid(self.window.container):
            shiboken6.delete(self.window.container)

    def _copy_framebuffer(self, source: _Framebuffer, target: _Framebuffer, buffer: int = gl.COLOR_BUFFER_BIT) -> None:
        """Stretch `buffer` of `source` over `target`, and leave `target` bound."""
        functions = self._functions
        functions.glDisable(gl.SCISSOR_TEST)
        functions.glBindFramebuffer(gl.READ_FRAMEBUFFER, source[0])
        functions.glBindFramebuffer(gl.DRAW_FRAMEBUFFER, target[0])
        functions.glBlitFramebuffer(0, 0, *source[1], 0, 0, *target[1], buffer, gl.NEAREST)


def _find_painted_regions(image: QImage) -> Iterator[QRect]:
    """Yield runs of tiles that cover the non-transparent pixels of `image`. Blending all of it is slow in software."""
    pixels = np.frombuffer(image.constBits(), np.uint32).reshape(image.height(), image.width())
    tile_lefts = np.arange(0, image.width(), _TILE_SIZE_PX)
    for top in range(0, image.height(), _TILE_SIZE_PX):
        is_painted = np.maximum.reduceat(pixels[top : top + _TILE_SIZE_PX].max(axis=0), tile_lefts) > 0
        run_edges = _TILE_SIZE_PX * np.flatnonzero(np.diff(is_painted, prepend=False, append=False))
        for left, right in run_edges.reshape(-1, 2).tolist():
            yield QRect(left, top, right - left, _TILE_SIZE_PX).intersected(image.rect())
