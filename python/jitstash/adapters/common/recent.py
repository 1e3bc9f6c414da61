"""A memo that stays small however long a program runs."""

from __future__ import annotations

import collections
import contextlib
from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class Recent(collections.OrderedDict[Key, Value]):
    """A dictionary that keeps only the `most` keys that were assigned last."""

    def __init__(self, most: int) -> None:
        super().__init__()
        self._most = most

    def __setitem__(self, key: Key, value: Value) -> None:
        self.pop(key, None)
        super().__setitem__(key, value)
        with contextlib.suppress(KeyError):  # Another thread may have emptied it.
            while len(self) > self._most:
                self.popitem(last=False)
