"""CSV files of normalised scores: `method,task,seed,score`, and optionally `stream`."""

import csv
import io
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from plasticine.analysis.results import Method, Result
from plasticine.errors import ConfigError, require
from plasticine.run.cells import from_cell

COLUMNS = ("method", "task", "seed", "score")
STREAM = "stream"
MAX_BYTES = 20_000_000
MAX_ROWS = 100_000
MAX_NAME = 300
MAX_SCORE = 1e30
LINES_BEFORE_HEADER = 20
DECIMAL_MARKS = {",": ".", ";": ",", "\t": ".", "|": "."}
"""For each separator, the mark with which 1.234 or 1,234 is not in doubt."""

NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
NO_SCORE = ("", "na", "n/a", "#n/a", "nan", "none", "null")


class Row(NamedTuple):
    place: str
    method: str
    task: str
    seed: str
    score: str
    stream: str


def read_score_files(paths: Sequence[Path]) -> list[Method]:
    """Rows with the same method, stream and seed are one run. Without a stream, each row is."""
    rows = [row for path in paths for row in _read(path)]
    for column in ("method", "task"):
        _require_one_spelling(rows, column)
    runs: dict[str, dict[str, dict[str, dict[str, float]]]] = {}
    places: dict[tuple[str, ...], str] = {}
    streams: dict[tuple[str, str], str] = {}
    for place, method, task, seed, score, stream in rows:
        require(
            (method, task, seed) not in places,
            f"{place}: {method} has a second score for {task} and seed {seed}. The first is at "
            f"{places.get((method, task, seed))}.",
        )
        places[method, task, seed] = place
        other = streams.setdefault((method, task), stream)
        require(other == stream, f"{place}: {method} has {task} in both {other} and {stream}")
        run = runs.setdefault(method, {}).setdefault(stream, {}).setdefault(seed, {})
        run[task] = float(score)
    return [Method(name, list(_results(own))) for name, own in runs.items()]


def _results(streams: dict[str, dict[str, dict[str, float]]]) -> Iterator[Result]:
    for stream, seeds in streams.items():
        tasks = dict.fromkeys(task for scores in seeds.values() for task in scores)
        for seed, scores in seeds.items():
            lacking = [task for task in tasks if math.isnan(scores.get(task, math.nan))]
            if lacking:
                which = f" a score for {lacking[0]}" * (len(lacking) < len(tasks))
                yield Result.absent(stream, seed, tasks, f"missing{which}")
            else:
                yield Result(stream, seed, scores, in_turn=_by_round(scores))


def _by_round(scores: dict[str, float]) -> list[float]:
    """Only if they are the rounds of one task, since the order of rows means nothing."""
    task = next(iter(scores)).rpartition("@")[0]
    rounds = [f"{task}@{number}" for number in range(len(scores))]
    return [scores[label] for label in rounds] if scores.keys() == set(rounds) else []


def _read(path: Path) -> list[Row]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        require(len(content) <= MAX_BYTES, f"{path}: over the limit of {MAX_BYTES:,} bytes")
        lines = list(io.StringIO(content.decode("utf-8-sig"), newline=""))
        start, separator, header = _find_header(path, lines)
        rows = list(_rows(path, lines, start, separator, header))
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path}: not UTF-8 text. Save it as CSV UTF-8.") from error
    except csv.Error as error:
        raise ConfigError(f"{path}: not valid CSV: {error}") from error
    require(rows, f"{path}: it has a header and no scores")
    _require_one_decimal_mark(rows, separator)
    return [row._replace(score=_as_number(row)) for row in rows]


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """Past any title, the line that names the most columns, and the separator that splits it."""
    candidates = [
        (index, separator, _as_header(next(csv.reader([line], delimiter=separator), [])))
        for index, line in enumerate(lines[:LINES_BEFORE_HEADER])
        for separator in DECIMAL_MARKS
    ]
    require(candidates, f"{path}: it is empty")
    best = max(candidates, key=lambda candidate: len(set(COLUMNS) & set(candidate[2])))
    lacking = [column for column in COLUMNS if column not in best[2]]
    require(
        not lacking,
        f"{path}: no column is named {' or '.join(lacking)}. A score file starts with the line "
        + ",".join(COLUMNS),
    )
    for column in (*COLUMNS, STREAM):
        require(best[2].count(column) <= 1, f"{path}: two columns are named {column}")
    return best


def _rows(
    path: Path, lines: list[str], start: int, separator: str, header: list[str]
) -> Iterator[Row]:
    reader = csv.reader(lines[start + 1 :], delimiter=separator, skipinitialspace=True)
    width = max(index + 1 for index, name in enumerate(header) if name)
    score_at = header.index("score")
    for count, cells in enumerate(filter(lambda row: "".join(row).strip(), reader), 1):
        place = f"{path}, line {start + 1 + reader.line_num}"
        require(count <= MAX_ROWS, f"{path}: over the limit of {MAX_ROWS:,} rows")
        if _as_header(cells) == header:
            continue
        # An empty last cell may be one that a decimal comma has pushed along.
        is_split = len(cells) > len(header) and "".join(cells[score_at + 1 :][:1]).isdecimal()
        require(
            not ("".join(cells[width:]).strip() or (is_split and separator == ",")),
            f"{place}: more cells than the header's {width}. Quote a name or a number that "
            f"holds {separator!r}.",
        )
        require(len(cells) >= width, f"{place}: fewer cells than the header's {width}")
        named = defaultdict(str, zip(header, (" ".join(x.split()) for x in cells), strict=False))
        for column in (*COLUMNS[:3], STREAM):
            named[column] = from_cell(named[column])
            require(named[column] or column == STREAM, f"{place}: the {column} is empty")
            require(
                len(named[column]) <= MAX_NAME and named[column].isprintable(),
                f"{place}: the {column} must be at most {MAX_NAME} printable characters",
            )
        seed = re.sub(r"^0*(\d+)([.,]0{1,2})?$", r"\1", named["seed"])
        score, stream = named["score"].replace("−", "-"), named[STREAM] or named["task"]
        yield Row(place, named["method"], named["task"], seed, score, stream)


def _as_header(cells: list[str]) -> list[str]:
    return [cell.strip().strip('"').casefold() for cell in cells]


def _as_number(row: Row) -> str:
    if row.score.casefold() in NO_SCORE:
        return "nan"
    number = row.score.replace(",", ".")
    require(
        NUMBER.fullmatch(number) and abs(float(number)) < MAX_SCORE,
        f"{row.place}: the score {row.score[:40]!r} is not a finite number. Write it without "
        "units or thousands separators.",
    )
    return number


def _require_one_decimal_mark(rows: list[Row], separator: str) -> None:
    numbers = [row for row in rows if NUMBER.fullmatch(row.score)]
    marked = {mark: [row for row in numbers if mark in row.score] for mark in ".,"}
    if all(marked.values()):
        point, comma = marked["."][0], marked[","][0]
        raise ConfigError(
            f"{comma.place}: {comma.score} has a comma, but {point.score} ({point.place}) has a "
            "point. Use one decimal mark, and no thousands separators."
        )
    for mark, own in marked.items():
        in_doubt = own and all(MAY_BE_THOUSANDS.fullmatch(row.score) for row in own)
        if in_doubt and mark != DECIMAL_MARKS[separator]:
            raise ConfigError(
                f"{own[0].place}: the {mark!r} in {own[0].score} may mark decimals or thousands. "
                f"Write decimals with {DECIMAL_MARKS[separator]!r}, and thousands with nothing."
            )


def _require_one_spelling(rows: list[Row], column: str) -> None:
    first: dict[str, Row] = {}
    for row in rows:
        name = getattr(row, column)
        other = first.setdefault(name.casefold(), row)
        require(
            getattr(other, column) == name,
            f"{row.place}: the {column} {name} differs only in letter case from "
            f"{getattr(other, column)} ({other.place}). Spell them alike, or apart.",
        )
