"""A report's folder. A new report replaces an earlier one's files, and never anyone else's."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from plasticine.errors import ConfigError, require
from plasticine.run.files import replacing

INVENTORY = ".report.json"
FIXED_NAMES = ("index.html", "summary.csv", "scores.csv", "summary.tex")
OPTIONAL_NAMES = ("final_metrics.csv", "correlations.csv", "tuning.csv")


class Destination:
    def __init__(self, folder: Path, inputs: Sequence[Path] = ()) -> None:
        self.folder = folder
        require(folder.is_dir() or not folder.exists(), f"out: {folder} is not a folder")
        self._earlier = self._read_inventory()
        for name in (*FIXED_NAMES, *self._earlier):
            require(
                all((folder / name).resolve() != path.resolve() for path in inputs),
                f"out: the report would overwrite {folder / name}, which it reads. Choose another.",
            )
        self._require_free(FIXED_NAMES)

    def write(self, files: Mapping[str, bytes]) -> None:
        self._require_free(list(files))
        try:
            self._put(INVENTORY, json.dumps(sorted({*self._earlier, *files})).encode())
            for name, content in files.items():
                self._put(name, content)
            for name in self._earlier - set(files):
                (self.folder / name).unlink(missing_ok=True)
            self._put(INVENTORY, json.dumps(sorted(files)).encode())
        except OSError as error:
            raise ConfigError(f"out: cannot write {self.folder}: {error.strerror}") from error

    def _require_free(self, names: Sequence[str]) -> None:
        taken = [
            name for name in names if name not in self._earlier and (self.folder / name).exists()
        ]
        require(
            not taken,
            f"out: {self.folder} holds {', '.join(taken)}, which no report wrote. Choose another.",
        )

    def _read_inventory(self) -> set[str]:
        try:
            names = json.loads((self.folder / INVENTORY).read_bytes())
            return {n for n in names if n in (*FIXED_NAMES, *OPTIONAL_NAMES, _as_figure(n))}
        except (OSError, ValueError, TypeError):
            return set()

    def _put(self, name: str, content: bytes) -> None:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        with replacing(self.folder / name) as file:
            file.write(content)


def _as_figure(name: str) -> str:
    return f"figures/{Path(name).name}"
