"""What the package offers, read from its docstrings and signatures.

The source is parsed, not imported, because importing PyTorch and Lightning takes seconds.
"""

import ast
import re
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

PACKAGE = Path(__file__).parents[1]
SHIPPED = ("experiments", "experiments/studies", "callbacks", "loggers")
FOLDERS = {
    "Methods": "callbacks",
    "Networks": "callbacks/networks",
    "Metrics": "callbacks/metrics",
}
FILE_LISTS = {
    "Experiments: --config": "experiments",
    "Studies: plasticine sweep": "experiments/studies",
    "Loggers: --config": "loggers",
}
PREAMBLE = """\
# Catalogue

`plasticine list --markdown` writes this page from the code. Add an entry with \
`--config callbacks/<fragment>.yaml`. [Methods](methods.md) and [metrics](metrics.md) explain what \
they share. θ₀ is the initial weights, g the gradient, W a weight matrix and LN LayerNorm."""


class Entry(NamedTuple):
    """A class. `notes` holds its docstring's paragraphs that start like `Source:`."""

    name: str
    fragment: str | None
    summary: str
    notes: dict[str, str]
    defaults: dict[str, object]


def shipped_files(folder: str) -> dict[str, Path]:
    package, _, inside = folder.partition("/")
    found = Path(str(files(f"plasticine._{package}")), inside).iterdir()
    return {f"{folder}/{path.name}": path for path in sorted(found) if path.suffix == ".yaml"}


def entries(folder: str) -> list[Entry]:
    """The classes in one folder of the package that a config can name."""
    exported = (PACKAGE / folder.partition("/")[0] / "__init__.py").read_text(encoding="utf-8")
    fragments = {
        match[1]: path.stem
        for path in shipped_files("callbacks").values()
        if (match := re.search(r"class_path: (\w+)", path.read_text(encoding="utf-8")))
    }
    found = [
        _entry(node, fragments.get(node.name))
        for path in (PACKAGE / folder).glob("*.py")
        for node in ast.parse(path.read_bytes()).body
        if isinstance(node, ast.ClassDef) and f'"{node.name}"' in exported
    ]
    return sorted(found, key=lambda entry: entry.fragment or entry.name.lower())


def as_lines() -> str:
    sections = {
        f"{title}: --config callbacks/NAME.yaml": [
            (entry.fragment or "-", entry.name, entry.summary) for entry in entries(folder)
        ]
        for title, folder in FOLDERS.items()
    }
    sections["Algorithms: --model NAME"] = [(e.name, "", e.summary) for e in entries("algorithms")]
    for title, folder in FILE_LISTS.items():
        sections[f"{title} {folder}/NAME.yaml"] = [
            (path.stem, "", path.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# "))
            for path in shipped_files(folder).values()
        ]
    return "\n\n".join("\n".join([title, *_aligned(rows)]) for title, rows in sections.items())


def as_markdown() -> str:
    lines = [PREAMBLE]
    for title, folder in FOLDERS.items():
        lines += ["", f"## {title}", ""]
        lines += [
            "| Fragment and class | Formula | Defaults | Source | Departures |",
            "|---" * 5 + "|",
        ]
        for entry in (entry for entry in entries(folder) if entry.fragment):
            defaults = (f"`{name}: {_as_yaml(value)}`" for name, value in entry.defaults.items())
            cells = [
                f"`{entry.fragment}`, `{entry.name}`",
                f"{entry.summary} {entry.notes['Formula']}",
                ", ".join(defaults) or "`targets: all`",
                entry.notes.get("Source", ""),
                entry.notes.get("Departures", ""),
            ]
            lines.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    return "\n".join(lines)


def _entry(node: ast.ClassDef, fragment: str | None) -> Entry:
    summary, *rest = (" ".join(p.split()) for p in (ast.get_docstring(node) or "").split("\n\n"))
    notes = dict(paragraph.partition(": ")[::2] for paragraph in rest)
    defaults = {}
    for method in node.body:
        if isinstance(method, ast.FunctionDef) and method.name == "__init__":
            values = [ast.literal_eval(value) for value in method.args.defaults]
            names = [argument.arg for argument in method.args.args]
            defaults = dict(zip(names[len(names) - len(values) :], values, strict=True))
    return Entry(node.name, fragment, summary, notes, defaults)


def _as_yaml(value: object) -> str:
    if isinstance(value, tuple):
        return str(list(value))
    return "null" if value is None else str(value).lower()


def _aligned(rows: Sequence[tuple[str, str, str]]) -> Iterator[str]:
    first, second = (max(len(row[column]) for row in rows) for column in (0, 1))
    for name, cls, summary in rows:
        yield "  " + "  ".join(filter(None, [name.ljust(first), cls.ljust(second), summary]))
