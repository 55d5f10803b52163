"""dm_control looks each name up again at every step, which takes longer than the reward does."""

from collections.abc import Hashable
from typing import Any

from dm_control.mujoco.index import FieldIndexer


def remember_indices(physics: Any) -> None:
    """Only this model's fields are changed."""
    for fields in (physics.named.data, physics.named.model):
        for name, field in fields._asdict().items():
            setattr(type(fields), name, _Remembering(field))


class _Remembering(FieldIndexer):
    def __init__(self, field: FieldIndexer) -> None:
        for slot in FieldIndexer.__slots__:
            setattr(self, slot, getattr(field, slot))
        self._indices: dict[Hashable, Any] = {}

    def _convert_key(self, key: Any) -> Any:
        known = _frozen(key)
        try:
            return self._indices[known]
        except KeyError:
            return self._indices.setdefault(known, super()._convert_key(key))
        except TypeError:
            # An array or a slice is no key of a dictionary.
            return super()._convert_key(key)


def _frozen(key: Any) -> Any:
    if isinstance(key, list):
        return list, *key
    return tuple(map(_frozen, key)) if isinstance(key, tuple) else key
