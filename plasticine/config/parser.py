"""Lightning's argument parser, reading our config files and answering with short errors."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

import yaml
from jsonargparse import Namespace
from lightning.pytorch.cli import LightningArgumentParser

from plasticine.config.blame import Blame
from plasticine.config.callback_guard import KEY, CallbackGuard
from plasticine.config.callback_options import edited, split_off_callback_options
from plasticine.config.files import SCIENTIFIC, find_config, load_yaml, read_config
from plasticine.config.messages import shorten, unknown_key
from plasticine.config.stored_defaults import restore_added_settings
from plasticine.envs.settings import SETTINGS
from plasticine.errors import ConfigError, require
from plasticine.run.folder import RunFolder

CONFIG_OPTIONS = ("--config", "-c")
SECTIONS = ("data", "trainer", "checkpoint", *(f"data.{suite}" for suite in SETTINGS))
NOT_IN_FILES = ("--config", "--print_config", "--help", "--data.seed")


class Parser(LightningArgumentParser):
    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, allow_abbrev=False, **settings)
        self.blame = Blame()
        self._contents: dict[Path, dict[str, Any]] = {}

    def parse_command(self, arguments: Sequence[str]) -> Namespace:
        others, edits = split_off_callback_options(_split_at_equals(arguments))
        prepared = list(self._prepared(others))
        for key, value in edits:
            self.blame.see_option(re.sub(r"\.\d+\.", ".", key), value)
        if edits:
            unprinted = [each for each in prepared if not each.startswith("--print_config")]
            listed = yaml.safe_load(self.dump(self.parse_args(unprinted), skip_unset=False))
            callbacks = edited(listed["trainer"]["callbacks"] or [], edits)
            prepared += [f"--{KEY}", json.dumps(callbacks)]
        return self.parse_args(prepared)

    def parse_path(self, path: Any, *arguments: Any, **settings: Any) -> Namespace:
        file = Path(path)
        content = self._read(file)
        try:
            self._require_known(content)
            if isinstance(task := content.get("data", {}).get("tasks"), str):
                content["data"]["tasks"] = [task]
            text = yaml.safe_dump(content, sort_keys=False)
            # As in any LightningCLI, a file that a config names is relative to that config.
            with contextlib.chdir(file.parent):
                config = self.parse_string(text, file.name, *arguments, **settings)
            run = RunFolder(file.parent)
            if file == run.config_path and run.holds_run:
                restore_added_settings(config, content)
            return config
        except ConfigError as error:
            raise ConfigError(f"{file}: {error}") from error

    def validate(self, *arguments: Any, **settings: Any) -> None:
        super().validate(*arguments, **settings)
        # The first pass takes null for "not given", so `init:` left blank would get through.
        if not settings.get("skip_required"):
            super().validate(*arguments, **{**settings, "skip_unset": False})

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        if isinstance(ex, ConfigError):
            raise ex
        raise ConfigError(shorten(message, self.keys)) from ex

    @property
    def keys(self) -> list[str]:
        """Every section and setting, but for the arguments of classes that a config chooses."""
        options = (option for action in self._actions for option in action.option_strings)
        return [
            option[2:]
            for option in options
            if option.startswith("--") and option not in NOT_IN_FILES
        ]

    def _require_known(self, content: dict[str, Any], section: str = "") -> None:
        """jsonargparse checks keys only after merging, when it no longer knows their file."""
        for name, value in content.items():
            key = section + name
            if key in SECTIONS:
                require(isinstance(value, dict), f"{key} must hold `key: value` lines")
                self._require_known(value, f"{key}.")
            elif key not in self.keys:
                raise ConfigError(unknown_key(key, self.keys))

    def _read(self, file: Path) -> dict[str, Any]:
        if file not in self._contents:
            self._contents[file] = read_config(file)
        return self._contents[file]

    def _prepared(self, arguments: Sequence[str]) -> Iterator[str]:
        """Locate shipped files, and read values as those in a file are read."""
        guard = CallbackGuard()
        option = ""
        for argument in arguments:
            if option in CONFIG_OPTIONS:
                path = find_config(argument)
                guard.see_file(argument, self._read(path))
                self.blame.see_file(argument, self._read(path))
                argument = str(path)
            elif option == "--trainer" and Path(argument[:255]).is_file():
                guard.see_file(argument, {"trainer": self._read(Path(argument))})
            elif option.startswith("--") and option not in ("--run_dir", "--start_from"):
                value: Any = None if argument == "null" else argument
                if argument.startswith(("[", "{")) or SCIENTIFIC.match(argument):
                    value = load_yaml(argument.encode(), option)
                    argument = json.dumps(value, default=str)
                elif option == "--data.tasks" and value:
                    argument = json.dumps([value])
                guard.see_option(option[2:], value)
                self.blame.see_option(option[2:], value)
            option = argument
            yield argument


def _split_at_equals(arguments: Sequence[str]) -> Iterator[str]:
    for argument in arguments:
        joined = re.fullmatch(r"(--(?!print_config)[\w.+]+)=([^-].*)", argument, re.DOTALL)
        yield from joined.groups() if joined else [argument]
