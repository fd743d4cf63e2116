"""Renders textured cubes with headless OpenGL (EGL), many views per draw call."""

import ctypes
import os
from contextlib import suppress
from typing import Any

import numpy as np

from bio_vision.core.arrays import Array
from bio_vision.core.errors import InputError
from bio_vision.sim.cube.objects import Body
from bio_vision.sim.cube.orbit import FOCAL_PX, VIEW_SIZE

HEIGHT, WIDTH = VIEW_SIZE
MAX_BATCH_SIZE = 160
"""Views per draw call. They are stacked in one renderbuffer, whose height drivers limit."""
CYLINDER_SUBDIVISIONS = 6

VERTEX_SHADER = f"""#version 330 core
layout(location = 0) in vec3 vertex;
layout(location = 1) in vec3 vertex_uv_face;
uniform vec3 positions[{MAX_BATCH_SIZE}];
uniform int face_count;
out vec3 uv_face;
void main() {{
    vec3 position = positions[gl_InstanceID];
    vec3 forward = normalize(-position);
    vec3 right = normalize(cross(forward, vec3(0, 0, 1)));
    vec3 camera_point = (vertex - position) * mat3(right, cross(forward, right), forward);
    vec2 view = camera_point.xy * {2 * FOCAL_PX} / vec2({WIDTH}, {HEIGHT});
    float row = 2 * gl_InstanceID + 1 - {MAX_BATCH_SIZE};
    float depth = camera_point.z;
    gl_Position = vec4(view.x, (view.y + row * depth) / {MAX_BATCH_SIZE}, 0, depth);
    uv_face = vertex_uv_face + vec3(0, 0, face_count * gl_InstanceID);
}}"""
FRAGMENT_SHADER = """#version 330 core
uniform sampler2DArray faces;
in vec3 uv_face;
out vec4 color;
void main() { color = texture(faces, uv_face); }"""


class CubeRenderer:
    """A `Renderer` with its own OpenGL context. Any thread may call it, but only one at a time."""

    def __init__(self, channels: int, body: Body) -> None:
        os.environ["PYOPENGL_PLATFORM"] = "egl"
        os.environ.setdefault("EGL_PLATFORM", "surfaceless")
        os.environ.setdefault("LP_NUM_THREADS", "0")  # Threads do not pay off on small views.
        # torch's optimizers load triton, whose copy of LLVM crashes if Mesa's was loaded first.
        with suppress(ImportError):
            import triton  # noqa: F401
        try:
            from OpenGL import EGL, GL

            self._egl, self._gl = EGL, GL
            self._display, self._context = _open_context(EGL)
        except Exception as error:  # A missing library or driver fails in many ways in PyOpenGL.
            raise InputError(
                "the cube simulator needs OpenGL through EGL: "
                f"apt install libegl1 libopengl0 libgl1-mesa-dri ({type(error).__name__})"
            ) from error
        self._format, self._internal_format = (
            (GL.GL_RED, GL.GL_R8) if channels == 1 else (GL.GL_RGB, GL.GL_RGBA8)
        )
        self._make_current(self._context)
        self._build_scene(body)
        self._make_current(EGL.EGL_NO_CONTEXT)

    def render(self, faces: Array, positions: Array) -> Array:
        views = np.empty((len(faces), HEIGHT, WIDTH, faces.shape[-1]), np.uint8)
        self._make_current(self._context)
        for start in range(0, len(faces), MAX_BATCH_SIZE):
            batch = slice(start, start + MAX_BATCH_SIZE)
            self._draw_batch(np.ascontiguousarray(faces[batch]), positions[batch], views[batch])
        self._make_current(self._egl.EGL_NO_CONTEXT)
        return views

    def close(self) -> None:
        if self._context is not None:
            self._egl.eglDestroyContext(self._display, self._context)
            self._context = None

    def _make_current(self, context: Any) -> None:
        no_surface = self._egl.EGL_NO_SURFACE
        self._egl.eglMakeCurrent(self._display, no_surface, no_surface, context)

    def _draw_batch(self, faces: Array, positions: Array, views: Array) -> None:
        gl = self._gl
        count, face_count, height, width, _ = faces.shape
        shape = width, height, count * face_count
        pixel_format = self._format, gl.GL_UNSIGNED_BYTE
        gl.glTexImage3D(
            gl.GL_TEXTURE_2D_ARRAY, 0, self._internal_format, *shape, 0, *pixel_format, faces
        )
        gl.glUniform3fv(self._positions_uniform, count, positions.astype(np.float32))
        gl.glScissor(0, 0, WIDTH, HEIGHT * count)
        gl.glClear(gl.GL_COLOR_BUFFER_BIT)
        gl.glDrawArraysInstanced(gl.GL_TRIANGLES, 0, self._vertex_count, count)
        gl.glReadPixels(0, 0, WIDTH, HEIGHT * count, *pixel_format, views)

    def _build_scene(self, body: Body) -> None:
        from OpenGL.GL import shaders

        gl = self._gl
        gl.glBindFramebuffer(gl.GL_FRAMEBUFFER, gl.glGenFramebuffers(1))
        renderbuffer = gl.glGenRenderbuffers(1)
        gl.glBindRenderbuffer(gl.GL_RENDERBUFFER, renderbuffer)
        gl.glRenderbufferStorage(
            gl.GL_RENDERBUFFER, self._internal_format, WIDTH, HEIGHT * MAX_BATCH_SIZE
        )
        gl.glFramebufferRenderbuffer(
            gl.GL_FRAMEBUFFER, gl.GL_COLOR_ATTACHMENT0, gl.GL_RENDERBUFFER, renderbuffer
        )
        gl.glViewport(0, 0, WIDTH, HEIGHT * MAX_BATCH_SIZE)
        gl.glEnable(gl.GL_SCISSOR_TEST)
        gl.glEnable(gl.GL_CULL_FACE)  # A convex body needs no depth test.
        gl.glPixelStorei(gl.GL_PACK_ALIGNMENT, 1)
        gl.glPixelStorei(gl.GL_UNPACK_ALIGNMENT, 1)

        gl.glBindTexture(gl.GL_TEXTURE_2D_ARRAY, gl.glGenTextures(1))
        gl.glTexParameteri(gl.GL_TEXTURE_2D_ARRAY, gl.GL_TEXTURE_MIN_FILTER, gl.GL_LINEAR)
        for axis in (gl.GL_TEXTURE_WRAP_S, gl.GL_TEXTURE_WRAP_T):
            gl.glTexParameteri(gl.GL_TEXTURE_2D_ARRAY, axis, gl.GL_CLAMP_TO_EDGE)

        gl.glBindVertexArray(gl.glGenVertexArrays(1))
        mesh = _build_mesh(body)
        self._vertex_count = len(mesh[0])
        for location, values in enumerate(mesh):
            gl.glBindBuffer(gl.GL_ARRAY_BUFFER, gl.glGenBuffers(1))
            gl.glBufferData(gl.GL_ARRAY_BUFFER, values.astype(np.float32), gl.GL_STATIC_DRAW)
            gl.glVertexAttribPointer(location, 3, gl.GL_FLOAT, False, 0, None)
            gl.glEnableVertexAttribArray(location)

        program = shaders.compileProgram(
            shaders.compileShader(VERTEX_SHADER, gl.GL_VERTEX_SHADER),
            shaders.compileShader(FRAGMENT_SHADER, gl.GL_FRAGMENT_SHADER),
        )
        gl.glUseProgram(program)
        self._positions_uniform = gl.glGetUniformLocation(program, "positions")
        gl.glUniform1i(gl.glGetUniformLocation(program, "face_count"), body.faces)


def _open_context(egl: Any) -> tuple[Any, Any]:
    display = egl.eglGetDisplay(egl.EGL_DEFAULT_DISPLAY)
    egl.eglInitialize(display, None, None)
    egl.eglBindAPI(egl.EGL_OPENGL_API)
    attributes = [egl.EGL_SURFACE_TYPE, egl.EGL_PBUFFER_BIT, egl.EGL_RENDERABLE_TYPE]
    attributes += [egl.EGL_OPENGL_BIT, egl.EGL_NONE]
    config, config_count = egl.EGLConfig(), egl.EGLint()
    egl.eglChooseConfig(
        display, attributes, ctypes.pointer(config), 1, ctypes.pointer(config_count)
    )
    version = [egl.EGL_CONTEXT_MAJOR_VERSION, 3, egl.EGL_CONTEXT_MINOR_VERSION, 3, egl.EGL_NONE]
    return display, egl.eglCreateContext(display, config, egl.EGL_NO_CONTEXT, version)


def _build_mesh(body: Body) -> tuple[Array, Array]:
    """Return the (N, 3) vertices of the triangles, and each vertex's (u, v, face index)."""
    subdivisions = 1 if body.shape == "cube" else CYLINDER_SUBDIVISIONS
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 0], [1, 1], [0, 1]])
    cells = [square + cell for cell in np.ndindex(subdivisions, subdivisions)]
    uv = np.concatenate(cells) / subdivisions
    texture_coordinates = [(*point, face) for face in range(body.faces) for point in uv]
    return body.compute_surface_points(uv).reshape(-1, 3), np.array(texture_coordinates)
