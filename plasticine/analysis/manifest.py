"""`study.json`: the runs that a study's folder should hold, so that a report can name any lack."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from plasticine.analysis.buckets import by
from plasticine.analysis.course import listing
from plasticine.errors import ConfigError, require
from plasticine.run.files import replacing
from plasticine.run.folder import RUNS, RunFolder
from plasticine.run.identity import Settings
from plasticine.run.migrations import DEFAULTS_VERSION

NAME = "study.json"
FORMAT_VERSION = 1


@dataclass
class Planned:
    """All seeds of one experiment. `folder` is within the study's, and None until it is tuned."""

    method: str
    folder: str | None
    settings: Settings


@dataclass
class Trial:
    """`score` is None if one of its runs has none, and `problem` then says why."""

    method: str
    number: int
    values: dict[str, Any]
    score: float | None = None
    problem: str | None = None
    chosen: bool = False


@dataclass
class Manifest:
    """`report` holds the study's settings for scoring."""

    name: str
    seeds: list[int]
    report: dict[str, Any]
    experiments: list[Planned]
    trials: list[Trial] = field(default_factory=list)
    defaults_version: int = 1

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / NAME
        try:
            content = json.loads(path.read_bytes())
            version = content.pop("format_version")
            require(version <= FORMAT_VERSION, f"it has format {version}. Upgrade Plasticine.")
            content["experiments"] = [Planned(**each) for each in content["experiments"]]
            content["trials"] = [Trial(**each) for each in content["trials"]]
            return cls(**content)
        except ConfigError as error:
            raise ConfigError(f"{path}: {error}") from error
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ConfigError(f"{path} is damaged. Run its sweep again to rewrite it.") from error

    def choices_at_ends(self) -> list[str]:
        """A note on each tuned number that was best at its lowest or highest."""
        at_ends = []
        for method, trials in by(self.trials, lambda trial: trial.method).items():
            best = next((trial.values for trial in trials if trial.chosen), {})
            for key, value in best.items():
                tried = [trial.values[key] for trial in trials]
                if all(type(each) in (int, float) for each in tried) and len(set(tried)) > 2:
                    ends = {min(tried): "lowest", max(tried): "highest"}
                    at_ends += [(key, ends[value], method)] if value in ends else []
        return [
            f"The best {key} was the {end} tried, so a wider space may do better, for: "
            f"{listing([method for _, _, method in own], 40)}."
            for (key, end), own in by(at_ends, lambda each: each[:2]).items()
        ]

    def write(self, folder: Path) -> None:
        with replacing(folder / NAME) as file:
            content = {"format_version": FORMAT_VERSION, **asdict(self)}
            file.write(json.dumps(content, indent=1).encode())


def read_defaults_version(directory: Path) -> int:
    """Return the version of the defaults that the study began with, or the current one."""
    # A sweep rewrites a missing or damaged manifest, so the runs' own records decide then.
    with suppress(ConfigError, OSError):
        return Manifest.read(directory).defaults_version
    versions = [DEFAULTS_VERSION]
    for record in directory.glob("*/seed-*/run.json"):
        with suppress(ConfigError):
            versions.append(RunFolder(record.parent).defaults_version)
    return min(versions)


def default_study_folder(file: Path) -> Path:
    return RUNS / file.stem


def seed_folder(experiment: Path, seed: int) -> Path:
    return experiment / f"seed-{seed}"
