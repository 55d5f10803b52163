"""Every random stream of a run, derived from its one seed."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch


def derive_seed(seed: int, *path: str | int) -> int:
    """A 32-bit seed for the stream named by `path`, unrelated to that of any other path."""
    digest = hashlib.blake2b(repr((seed, *path)).encode(), digest_size=4).digest()
    return int.from_bytes(digest, "little")


def distinct_indices(total: int, count: int, generator: torch.Generator) -> np.ndarray:
    """Up to `count` different numbers below `total`."""
    # NumPy's draw takes time in proportion to the count, and a permutation to the total.
    rng = np.random.default_rng(int(torch.randint(2**62, (), generator=generator)))
    return rng.choice(total, min(count, total), replace=False)


@contextmanager
def drawing_from(generator: torch.Generator) -> Iterator[None]:
    """Let code that uses PyTorch's global CPU generator draw from this one instead."""
    outer = torch.get_rng_state()
    torch.set_rng_state(generator.get_state())
    try:
        yield
    finally:
        generator.set_state(torch.get_rng_state())
        torch.set_rng_state(outer)


def global_generator(device: torch.device) -> torch.Generator:
    """The one that dropout and the like draw from on this device."""
    if device.type == "cpu":
        return torch.default_generator
    return torch.get_device_module(device).default_generators[device.index or 0]


@contextmanager
def side_work(seed: int) -> Iterator[None]:
    """Seed every global generator for the block, and put each back afterwards."""
    outer = _global_state()
    _seed_globals(seed)
    try:
        yield
    finally:
        _restore_globals(outer)


class RandomStreams:
    """Named generators, so that drawing from one never shifts another.

    They live on the CPU whatever the device, so a checkpoint continues on any machine.
    """

    def __init__(self, seed: int, rank: int) -> None:
        self._seed, self._rank = seed, rank
        self._generators: dict[str, torch.Generator] = {}
        self._pending_globals: dict[str, Any] | None = None

    def local(self, name: str) -> torch.Generator:
        """A stream that differs between ranks: for exploring and sampling data."""
        return self.shared(f"rank {self._rank}/{name}")

    def shared(self, name: str) -> torch.Generator:
        """A stream that is the same on all ranks: for drawing weights."""
        if name not in self._generators:
            self._generators[name] = torch.Generator().manual_seed(derive_seed(self._seed, name))
        return self._generators[name]

    def seed_globals(self) -> None:
        """Seed the global generators, on which users' own code may draw, alike on all ranks."""
        _seed_globals(derive_seed(self._seed, "global"))

    def state_dict(self) -> dict[str, Any]:
        generators = {name: stream.get_state() for name, stream in self._generators.items()}
        return {"generators": generators, "globals": _global_state()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, generator_state in state["generators"].items():
            self.shared(name).set_state(generator_state)
        self._pending_globals = state["globals"]

    def restore_globals(self) -> None:
        """Finish a load. This comes last because restoring simulators may draw from them."""
        state, self._pending_globals = self._pending_globals, None
        if state is not None:
            _restore_globals(state)


def _seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def _global_state() -> dict[str, Any]:
    kind, keys, *position = np.random.get_state()
    return {
        "python": random.getstate(),
        "numpy": (kind, np.asarray(keys).tolist(), *position),
        "torch": torch.get_rng_state(),
        "cuda": torch.cuda.get_rng_state() if torch.cuda.is_initialized() else None,
    }


def _restore_globals(state: dict[str, Any]) -> None:
    random.setstate(state["python"])
    np.random.set_state(state["numpy"])
    torch.set_rng_state(state["torch"])
    if state["cuda"] is not None and torch.cuda.is_initialized():
        torch.cuda.set_rng_state(state["cuda"])
