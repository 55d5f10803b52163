"""Episodes as a video file."""

import os
import sys
from collections.abc import Callable, Sequence
from ctypes.util import find_library
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import gymnasium
import numpy as np
from PIL import Image, ImageOps

from plasticine.errors import ConfigError, require

LONGER_SIDE = 640
BLOCK = 16
"""The encoder wants sides that are multiples of this."""


class Film:
    """A context in which the episodes that it watches are written one after another."""

    def __init__(self, path: Path, tasks: Sequence[str]) -> None:
        require(path.suffix.lower() == ".mp4", f"video: {path} must end in .mp4")
        require(not path.exists(), f"video: {path} exists already. Remove it, or name another.")
        require(path.parent.is_dir(), f"video: there is no folder {path.parent}")
        require(not tasks[0].startswith("dataset/"), "video: a data set has no episodes to show")
        require(
            find_spec("imageio_ffmpeg"),
            "video: imageio-ffmpeg is not installed. In Plasticine's folder, run: "
            "pip install '.[video]'",
        )
        if "mujoco" not in sys.modules and "MUJOCO_GL" not in os.environ:
            os.environ["MUJOCO_GL"] = _gl_backend()
        self._path = path
        self._writer: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if self._writer:
            self._writer.close()
        if error_type:
            self._path.unlink(missing_ok=True)

    def watching(self, env: gymnasium.Env, task: str, action_repeat: int) -> gymnasium.Env:
        rate = (env.unwrapped.metadata.get("render_fps") or 30) / action_repeat
        return _Watched(env, lambda: self._add(_picture(env.unwrapped, task), rate))

    def _add(self, picture: Image.Image, rate: float) -> None:
        if self._writer is None:
            import imageio.v2 as imageio

            width, height = (side * LONGER_SIDE / max(picture.size) for side in picture.size)
            self._size = BLOCK * max(1, round(width / BLOCK)), BLOCK * max(1, round(height / BLOCK))
            self._writer = imageio.get_writer(self._path, fps=rate)
        fitted = ImageOps.pad(picture, self._size, Image.Resampling.NEAREST)
        self._writer.append_data(np.asarray(fitted))


class _Watched(gymnasium.Wrapper):
    """Shows each state that the agent acts in."""

    def __init__(self, env: gymnasium.Env, show: Callable[[], None]) -> None:
        super().__init__(env)
        self._show = show

    def step(self, action: Any) -> Any:
        self._show()
        return self.env.step(action)


def _picture(simulator: gymnasium.Env, task: str) -> Image.Image:
    simulator.render_mode = "rgb_array"
    try:
        return Image.fromarray(np.asarray(simulator.render(), np.uint8))
    except Exception as error:
        cure = ""
        if hasattr(simulator, "model") or task.startswith(("dmc/", "metaworld/")):
            cure = " MuJoCo needs Debian's libosmesa6, and MUJOCO_GL=osmesa set before it loads."
        reason = str(error).rstrip(".") or type(error).__name__
        raise ConfigError(f"video: {task} cannot be drawn: {reason}.{cure}") from error


def _gl_backend() -> str:
    """One that needs no screen, if there is one."""
    for library in ("OSMesa", "EGL"):
        if sys.platform == "linux" and find_library(library):
            return library.lower()
    return "glfw"
