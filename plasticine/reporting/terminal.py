"""Tables on the terminal, with users' text never read as markup."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

UNLIMITED = 10_000


def console() -> Console:
    """Lines are folded only on a terminal, so that paths in a log stay whole."""
    made = Console(markup=False, highlight=False, emoji=False, soft_wrap=False)
    if not made.is_terminal and not made.is_jupyter:
        made.width = UNLIMITED
    return made


def table(header: Sequence[str], rows: Iterable[Sequence[RenderableType]], names: int = 1) -> Table:
    """The first `names` columns hold text, and the others numbers."""
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for index, title in enumerate(header):
        made.add_column(Text(title), justify="left" if index < names else "right", overflow="fold")
    for row in rows:
        made.add_row(*(Text(cell) if isinstance(cell, str) else cell for cell in row))
    return made
