"""Sorting items into lists by a key."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeVar

Item = TypeVar("Item")
Key = TypeVar("Key")


def by(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """In the order in which the keys first come."""
    buckets = defaultdict(list)
    for item in items:
        buckets[key(item)].append(item)
    return dict(buckets)
