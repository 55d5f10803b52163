"""The settings of the process under which a run computes."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
LARGEST_KEPT = 2**30


@contextmanager
def arithmetic(threads: int) -> Iterator[None]:
    before, tf32 = torch.get_num_threads(), torch.backends.cudnn.allow_tf32
    torch.set_num_threads(threads)
    # Adam's moments for dead units decay into denormal numbers, which CPUs handle very slowly.
    torch.set_flush_denormal(True)
    # By default a GPU's float32 convolutions round to ten bits, which drowns churn and the NTK.
    torch.backends.cudnn.allow_tf32 = False
    _keep_freed_memory()
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = tf32
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)


def _keep_freed_memory() -> None:
    """Otherwise glibc hands back each update's activations, and the next faults them in again."""
    if platform.libc_ver()[0] == "glibc":
        for option in (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, LARGEST_KEPT)
