"""A VTK render window inside an OpenGL context that Qt owns."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

from PySide6.QtGui import QOpenGLContext
from vtkmodules.vtkCommonCore import vtkLogger, vtkObject
from vtkmodules.vtkRenderingCore import vtkRenderer
from vtkmodules.vtkRenderingOpenGL2 import vtkGenericOpenGLRenderWindow

from scanmend.app.core.colours import BACKGROUND_COLOUR
from scanmend.widgets.views import gl_constants as gl
from scanmend.widgets.views.frame_camera import FrameCamera

vtkObject.GlobalWarningDisplayOff()
vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)


@ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)  # type: ignore[untyped-decorator]
def _get_function_address(name: bytes) -> int:
    """Resolve an OpenGL function through Qt. VTK's own loader may open another library than Qt's context uses."""
    return QOpenGLContext.currentContext().getProcAddress(name)


class RenderWindow:
    """Accumulates actors in a framebuffer. Every method requires the context in which it was created to be current."""

    def __init__(self) -> None:
        self._window = window = vtkGenericOpenGLRenderWindow()
        window.SetOwnContext(False)
        window.SetIsCurrent(True)
        window.SetReadyForRendering(True)
        window.SetMultiSamples(0)
        window.SwapBuffersOff()
        window.SetFrameBlitModeToNoBlit()
        window.SetOpenGLSymbolLoader2(ctypes.cast(_get_function_address, ctypes.c_void_p).value or 0, 0)
        window.OpenGLInit()
        self._renderer = renderer = vtkRenderer()
        renderer.SetBackground(*(channel / 255 for channel in BACKGROUND_COLOUR))
        renderer.SetBackgroundAlpha(1)
        renderer.GetCullers().RemoveAllItems()
        renderer.SetUseOIT(False)  # it adds two full-screen passes, which software OpenGL cannot afford
        window.AddRenderer(renderer)
        self._actors: set[Any] = set()
        self._visible_actors: Sequence[Any] = ()

    @property
    def framebuffer_id(self) -> int:
        """The OpenGL name of the framebuffer. A coarse frame occupies its lower left corner."""
        return self._window.GetRenderFramebuffer().GetFBOIndex()

    @property
    def texture_ids(self) -> tuple[int, int]:
        """The OpenGL names of the framebuffer's colour texture and depth texture."""
        framebuffer = self._window.GetRenderFramebuffer()
        return (
            framebuffer.GetColorAttachmentAsTextureObject(0).GetHandle(),
            framebuffer.GetDepthAttachmentAsTextureObject().GetHandle(),
        )

    def set_camera(self, frame: FrameCamera) -> None:
        """Set the camera and the viewport from `frame`."""
        orbit, (width, height) = frame.orbit, frame.render_size
        if self._window.GetSize() != (frame.width, frame.height):
            self._window.SetSize(frame.width, frame.height)
            self.draw_actors((), clear=True)  # VTK allocates the framebuffer when it renders
        self._renderer.SetViewport(0, 0, width / frame.width, height / frame.height)
        half_fov_tangent = height / 2 / frame.focal_length
        camera = self._renderer.GetActiveCamera()
        camera.SetPosition(*orbit.eye)
        camera.SetFocalPoint(*orbit.target)
        camera.SetViewUp(*-orbit.axes[:, 1])
        camera.SetViewAngle(2 * math.degrees(math.atan(half_fov_tangent)))
        camera.SetParallelProjection(orbit.is_orthographic)
        camera.SetParallelScale(orbit.distance * half_fov_tangent)
        camera.SetClippingRange(*frame.clipping_range)

    def draw_actors(self, actors: Sequence[Any], *, clear: bool) -> None:
        """Draw `actors` over the contents of the framebuffer, or over the background if `clear` is true."""
        for actor in self._visible_actors:
            actor.VisibilityOff()
        for actor in actors:
            actor.VisibilityOn()
            if actor not in self._actors:
                self._actors.add(actor)
                self._renderer.AddActor(actor)
        self._visible_actors = actors
        self._renderer.SetPreserveColorBuffer(not clear)
        self._renderer.SetPreserveDepthBuffer(not clear)
        # VTK caches the OpenGL state, which Qt and the other render window of this context have changed.
        state = self._window.GetState()
        state.Reset()
        self._window.GetShaderCache().ReleaseCurrentShader()
        state.vtkglDepthFunc(gl.LEQUAL)  # a recoloured point replaces itself
        state.vtkglDepthMask(True)
        self._window.Render()

    def remove_actor(self, actor: Any) -> None:
        """Free the OpenGL buffers of `actor`, if it was drawn here."""
        if actor in self._actors:
            self._actors.remove(actor)
            self._renderer.RemoveActor(actor)

    def close(self) -> None:
        """Free all OpenGL objects."""
        for actor in [*self._actors]:
            self.remove_actor(actor)
        self._visible_actors = ()
        self._window.Finalize()
        self._window.SetReadyForRendering(False)
