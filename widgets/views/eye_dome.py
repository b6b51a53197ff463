"""Eye-dome lighting: a pixel is darkened by how far it lies behind its neighbours, which needs no normals.

VTK's `vtkEDLShading` redraws all actors and makes several full-screen passes. This single pass works on an accumulated
framebuffer, and can be restricted to the region of an edit.
"""

from PySide6.QtGui import QOpenGLFunctions
from PySide6.QtOpenGL import QOpenGLShader, QOpenGLShaderProgram, QOpenGLVertexArrayObject

from scanmend.widgets.views import gl_constants as gl
from scanmend.widgets.views.frame_camera import FrameCamera

_STRENGTH = 0.09
"""The darkening for a depth step that equals the distance to the neighbour."""
_VERTEX_SHADER = """#version 150
void main() { gl_Position = vec4(gl_VertexID == 1 ? 3.0 : -1.0, gl_VertexID == 2 ? 3.0 : -1.0, 0.0, 1.0); }
"""
_FRAGMENT_SHADER = """#version 150
uniform sampler2D colours;
uniform sampler2D depths;
uniform vec3 extent;  // the last column, the last row, and the distance to the neighbours
uniform vec2 depthUnit;  // the depth buffer step of one unit of response is x + y * depth
out vec4 result;
const float MIN_BRIGHTNESS = 0.35;
void main() {
    ivec2 pixel = ivec2(gl_FragCoord.xy);
    ivec2 lower = max(pixel - int(extent.z), 0), upper = min(pixel + int(extent.z), ivec2(extent.xy));
    float depth = texelFetch(depths, pixel, 0).r;
    vec4 neighbours = vec4(
        texelFetch(depths, ivec2(lower.x, pixel.y), 0).r, texelFetch(depths, ivec2(upper.x, pixel.y), 0).r,
        texelFetch(depths, ivec2(pixel.x, lower.y), 0).r, texelFetch(depths, ivec2(pixel.x, upper.y), 0).r);
    float unit = depthUnit.x + depthUnit.y * depth;
    float response = dot(max(depth - neighbours, 0.0), vec4(1.0));
    float brightness = depth < 1.0 ? mix(MIN_BRIGHTNESS, 1.0, unit / (unit + response)) : 1.0;
    result = vec4(texelFetch(colours, pixel, 0).rgb * brightness, 1.0);
}
"""


class EyeDomeShader:
    """The shading pass. Its context must be current when it is created, used and closed."""

    def __init__(self) -> None:
        self._program = QOpenGLShaderProgram()
        self._program.addShaderFromSourceCode(QOpenGLShader.ShaderTypeBit.Vertex, _VERTEX_SHADER)
        self._program.addShaderFromSourceCode(QOpenGLShader.ShaderTypeBit.Fragment, _FRAGMENT_SHADER)
        self._program.link()
        self._vertex_array = QOpenGLVertexArrayObject()  # a core profile requires one even without attributes
        self._vertex_array.create()

    def shade_frame(
        self, functions: QOpenGLFunctions, texture_ids: tuple[int, int], frame: FrameCamera, radius: int
    ) -> None:
        """Shade the colour and depth textures `texture_ids` into the bound framebuffer.

        `radius` is the distance to the neighbours, in rendered pixels.
        """
        program, (width, height), (near, far) = self._program, frame.render_size, frame.clipping_range
        for capability in (gl.DEPTH_TEST, gl.BLEND, gl.CULL_FACE):
            functions.glDisable(capability)
        functions.glViewport(0, 0, width, height)
        program.bind()
        for unit, (name, texture_id) in enumerate(zip(("colours", "depths"), texture_ids, strict=True)):
            functions.glActiveTexture(gl.TEXTURE0 + unit)
            functions.glBindTexture(gl.TEXTURE_2D, texture_id)
            functions.glUniform1i(program.uniformLocation(name), unit)
        functions.glActiveTexture(gl.TEXTURE0)
        # The step is measured relative to a pixel's footprint, so the shading is the same at any zoom and in any unit.
        scale = radius / frame.focal_length / _STRENGTH
        depth_unit = (
            (scale * frame.orbit.distance / (far - near), 0.0)
            if frame.orbit.is_orthographic
            else (scale * far / (far - near), -scale)
        )
        functions.glUniform2f(program.uniformLocation("depthUnit"), *depth_unit)
        functions.glUniform3f(program.uniformLocation("extent"), width - 1, height - 1, radius)
        self._vertex_array.bind()
        functions.glDrawArrays(gl.TRIANGLES, 0, 3)
        self._vertex_array.release()
        program.release()

    def close(self) -> None:
        """Free the vertex array. The program is freed with the context."""
        self._vertex_array.destroy()
