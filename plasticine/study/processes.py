"""Processes forked from one that has imported PyTorch and Lightning, which takes seconds."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from multiprocessing import forkserver
from types import ModuleType

from plasticine.run.signals import handling

CONTEXT = multiprocessing.get_context("forkserver")
PRELOADED = ["plasticine.study.inspection", "plasticine.study.worker", "torch._dynamo"]


@contextmanager
def starting() -> Iterator[None]:
    """Start processes inside this block, or each would first run the caller's script again."""
    CONTEXT.set_forkserver_preload(PRELOADED)
    # The server inherits this, and so sits out a Ctrl-C that comes while it imports.
    with handling([signal.SIGINT], signal.SIG_IGN):
        forkserver.ensure_running()
    script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = script


def adopt(environment: Mapping[str, str]) -> None:
    """A new process's first call. It takes the sweep's variables, and stops if the sweep dies."""
    os.environ.update(environment)
    # Inside an allocation, Lightning would take the run for one of SLURM's tasks.
    os.environ.pop("SLURM_NTASKS", None)
    threading.Thread(target=_stop_after_parent, daemon=True).start()


def _stop_after_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
