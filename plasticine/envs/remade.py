"""For environments that carry state from one episode into the next, and so do not replay."""

from collections.abc import Callable
from typing import Any

import gymnasium


class Remade(gymnasium.Wrapper):
    """A new environment for each episode."""

    def __init__(self, make: Callable[[], gymnasium.Env]) -> None:
        super().__init__(make())
        self._make = make

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self.env.close()
        self.env = self._make()
        return self.env.reset(seed=seed, options=options)
