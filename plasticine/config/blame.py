"""Which file set each key, so that an error about a key can name its file."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from plasticine.errors import ConfigError


class Blame:
    """Is shown each file and option of a command, in order.

    Attributes:
        given_keys: Every dotted key that a file or an option sets.
    """

    def __init__(self) -> None:
        self._files: dict[str, str] = {}
        self.given_keys: set[str] = set()

    def see_file(self, name: str, settings: dict[str, Any]) -> None:
        self._files |= dict.fromkeys(_keys(settings, ""), name)
        self.given_keys.update(self._files)

    def see_option(self, key: str, value: Any) -> None:
        for each in _keys({key: value}, ""):
            self._files.pop(each, None)
            self.given_keys.add(each)
        # It goes to the last callback, whose class is not yet known.
        if key.startswith("trainer.callbacks."):
            own = re.compile(rf"[A-Z]\w*\.{re.escape(key.rpartition('.')[2])}")
            self._files = {k: file for k, file in self._files.items() if not own.fullmatch(k)}

    @contextmanager
    def naming_files(self) -> Iterator[None]:
        """Our errors begin with their key."""
        try:
            yield
        except ConfigError as error:
            key = re.split(r"[^\w.]", str(error))[0]
            if key not in self._files:
                raise
            raise ConfigError(f"{self._files[key]}: {error}") from error


def _keys(value: Any, key: str) -> Iterator[str]:
    """As errors spell them: a listed class's arguments go by its name."""
    if key and (not isinstance(value, dict) or "class_path" in value):
        yield key
    for name, item in value.items() if isinstance(value, dict) else ():
        path = f"{key}.{name}".lstrip(".").removesuffix("+").replace(".init_args", "")
        yield from _keys(item, path)
    for item in value if isinstance(value, list) else ():
        if isinstance(item, dict) and isinstance(item.get("class_path"), str):
            yield from _keys(item, item["class_path"].rpartition(".")[2])
