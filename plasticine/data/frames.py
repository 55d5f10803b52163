"""Images for a replay buffer, with each frame stored once."""

from typing import Any

import numpy as np
import torch

PAGE_BYTES = 2**25


class Frames:
    """Numbers frames in the order that they come, and keeps them in pages until they are dropped.

    Pages are taken as they are needed, and a checkpoint's are used without a copy.
    """

    def __init__(self, frame_bytes: int) -> None:
        self._shape = (max(1, PAGE_BYTES // frame_bytes), frame_bytes)
        self.clear()

    @property
    def pages(self) -> int:
        return len(self._pages)

    def add(self, frame: np.ndarray) -> int:
        page, place = divmod(self._count, self._shape[0])
        if place == 0:
            self._pages[page] = np.empty(self._shape, np.uint8)
        self._pages[page][place] = frame
        self._count += 1
        return self._count - 1

    def stacks(self, numbers: np.ndarray) -> np.ndarray:
        """Each row of frames, joined."""
        places = (divmod(number, self._shape[0]) for number in numbers.ravel().tolist())
        frames = [self._pages[page][place] for page, place in places]
        return np.concatenate(frames).reshape(len(numbers), -1)

    def drop_before(self, number: int) -> None:
        for page in [page for page in self._pages if page < number // self._shape[0]]:
            del self._pages[page]

    def clear(self) -> None:
        self._pages: dict[int, np.ndarray] = {}
        self._count = 0

    def state_dict(self) -> dict[str, Any]:
        length = self._shape[0]
        pages = {n: torch.from_numpy(x[: self._count - n * length]) for n, x in self._pages.items()}
        return {"pages": pages, "page_length": length, "count": self._count}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._shape, self._count = (state["page_length"], self._shape[1]), state["count"]
        self._pages = {number: page.numpy() for number, page in state["pages"].items()}
        for number, page in self._pages.items():
            if len(page) < self._shape[0]:
                self._pages[number] = np.empty(self._shape, np.uint8)
                self._pages[number][: len(page)] = page
