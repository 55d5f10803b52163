"""From what a run raised to what its user is told."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from torch.distributed import DistError

from plasticine.errors import ConfigError, DivergenceError, RunError
from plasticine.run.folder import DIVERGED, RunFolder

DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


@contextmanager
def explained(folder: RunFolder) -> Iterator[None]:
    """A full disk and a lost rank are no bugs, and need no traceback."""
    try:
        yield
    except OSError as error:
        if error.errno not in DISK_ERRORS:
            raise
        raise RunError(f"cannot write to {folder.path}: {error.strerror}") from error
    except RuntimeError as error:
        # Gloo raises a plain RuntimeError, which starts with its source file.
        if not (isinstance(error, DistError) or "/gloo/" in str(error)):
            raise
        detail = str(error).partition("\n")[0].split("] ", 1)[-1].partition(". ")[0]
        raise RunError(f"another rank has ended, or cannot be reached: {detail}") from error


def record(folder: RunFolder, error: Exception) -> None:
    """The first rank to fail knows why. The others have only lost it."""
    if folder.failure is not None:
        return
    if isinstance(error, DivergenceError):
        folder.mark_failed(f"{DIVERGED}{error}")
    elif isinstance(error, ConfigError | RunError):
        folder.mark_failed(str(error))
    else:
        folder.mark_failed(f"{type(error).__name__}: {error}")
