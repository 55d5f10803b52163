"""A run folder's CSV files as data frames, also while the run is writing them."""

from collections import defaultdict
from io import BytesIO
from typing import Any

import pandas as pd

from plasticine.errors import ConfigError, require
from plasticine.run.cells import from_cell
from plasticine.run.folder import COLUMNS, RunFolder

TYPES = {
    **dict.fromkeys(("step", "length", "task_index", "round"), "int64"),
    **dict.fromkeys(("return", "value", "success"), "float64"),
}
"""All other columns are text."""


def read_log(folder: RunFolder, name: str) -> pd.DataFrame:
    path, finished = folder.path / name, folder.finished
    try:
        content = path.read_bytes() if finished or path.exists() else b""
        require(not finished or content.endswith(b"\n"), "it ends in the middle of a row")
        # A run in progress may have written part of a row, or not even the header.
        whole = content[: content.rfind(b"\n") + 1] or ",".join(COLUMNS[name]).encode()
        types: Any = defaultdict(lambda: "category", TYPES)
        frame = pd.read_csv(
            BytesIO(whole),
            dtype=types,
            keep_default_na=False,
            na_values={"value": ["nan"], "success": [""]},
        )
        require(set(COLUMNS[name]) <= set(frame), f"it needs {', '.join(COLUMNS[name])}")
    except (OSError, ValueError) as error:
        raise ConfigError(f"{path} cannot be read: {str(error).strip()}") from error
    for column in frame.columns.difference(list(TYPES)):
        frame[column] = frame[column].map(from_cell).astype("category")
    return frame
