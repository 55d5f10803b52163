"""jsonargparse's errors, cut down to the key, the problem and the nearest name."""

import re
from collections.abc import Iterable, Iterator

from plasticine.core import Agent, Method
from plasticine.envs import Shift
from plasticine.errors import did_you_mean

BASES: dict[str, type] = {"model": Agent, "trainer.callbacks": Method, "data.redraw": Shift}
BASE_MODULES = ("plasticine.core", "plasticine.algorithms.bases", "plasticine.callbacks.bases")
BOILERPLATE = re.compile(
    r"Does not validate|Subtypes:|Errors:|Given value|Parser key|Expected a path|Subclass types"
    r"|Expected a <class 'NoneType'>|a class path|a dict with|$"
)
HINTS = {
    "callbacks": " It belongs under trainer.",
    "config": " Pass each file with --config.",
    "data.seed": " Set seed at the top level.",
    "seed_everything": " Use seed.",
    "ckpt_path": " The same command again continues a run.",
    "trainer.default_root_dir": " Use run_dir.",
    "trainer.gradient_clip_val": " Use model.max_grad_norm, where the algorithm has it.",
    "trainer.max_epochs": " The budget is data.steps_per_task.",
    "trainer.max_steps": " The budget is data.steps_per_task; stop_after stops a run early.",
}


def unknown_key(key: str, known: Iterable[str]) -> str:
    # Compared without its section, which would make any key of that section look near.
    section, dot, name = key.rpartition(".")
    known = list(known)
    siblings = [k.removeprefix(section + dot) for k in known if k.startswith(section + dot)]
    elsewhere = [k for k in known if k.endswith(f".{name}") and k != key]
    hint = HINTS.get(key) or did_you_mean(name, siblings) or did_you_mean(key, elsewhere)
    return f"{key} is not a setting.{hint}"


def shorten(message: str, known: Iterable[str]) -> str:
    if stray := re.match(r"unrecognized arguments: (\S+)", message):
        if stray[1].startswith("--"):
            return unknown_key(stray[1][2:].partition("=")[0], known)
        return f"{stray[1]} is not an option. A file goes after --config, a list in [brackets]."
    if missing := re.match(r"the following arguments are required: (.*)", message):
        return f"set {missing[1]}, or start from --config experiments/quickstart.yaml"
    if option := re.match(r"Option '([^']+)' is not accepted", message):
        if option[1] == "class_path":
            return "a class's arguments go under init_args, beside class_path"
        return unknown_key(option[1], known)
    key = re.match(r'Parser key "([^"]+)"', message)
    if not key:
        return _problem(message, None)
    problem = _problem(message, BASES.get(key[1]))
    # A class's arguments have a parser of their own, whose error has already been through here.
    names_argument = re.match(r"[\w.]+(:| is not a setting)", problem)
    return f"{key[1]}{'.' if names_argument else ': '}{problem}"


def _problem(message: str, base: type | None) -> str:
    if base and (name := re.search(r"Expected a dot import path string: (.*)", message)):
        own = sorted({cls.__name__ for cls in _descendants(base) if _is_offered(cls)})
        choices = ", ".join(own) if len(own) < 10 else "those in `plasticine list`"
        nearest = did_you_mean(name[1].replace("_", ""), own)
        return f"there is no class {name[1]}.{nearest} Choose from {choices}, or give module.Class."
    lines = [line.strip().removeprefix("- ") for line in message.splitlines()]
    wanted = re.findall(r"Expected a (?:<class '([\w.]+)'>|typing.Literal\[(.*)\])", message)
    kinds = dict.fromkeys(kind or choices for kind, choices in wanted if kind != "NoneType")
    given = re.search(r"(?:Got|Given) value: (.*)", message)
    reasons = [line for line in lines if not BOILERPLATE.match(line)]
    if kinds and given and all(line.startswith("Expected a") for line in reasons):
        return f"expected {' or '.join(kinds)}, not {given[1][:80]}"
    return " ".join(reasons)[:400]


def _is_offered(cls: type) -> bool:
    only_a_base = cls.__name__.startswith("_") or cls.__module__.startswith(BASE_MODULES)
    return cls.__module__.startswith("plasticine.") and not only_a_base


def _descendants(base: type) -> Iterator[type]:
    subclasses: list[type] = base.__subclasses__()
    for cls in subclasses:
        yield cls
        yield from _descendants(cls)
