"""Deciding for a while what signals do."""

import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

STOPS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def handling(numbers: Sequence[int], handler: Any) -> Iterator[None]:
    """Only the main thread gets signals, or may say what they do."""
    own = numbers if threading.current_thread() is threading.main_thread() else ()
    earlier = {number: signal.signal(number, handler) for number in own}
    try:
        yield
    finally:
        for number, former in earlier.items():
            signal.signal(number, former)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A signal to stop takes effect after the block."""
    received: list[int] = []
    try:
        with handling(STOPS, lambda number, _: received.append(number)):
            yield
    finally:
        for number in received[:1]:
            signal.raise_signal(number)
