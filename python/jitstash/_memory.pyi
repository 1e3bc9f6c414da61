from collections.abc import Callable
from typing import Any, NewType

from typing_extensions import Self

class Mapping:
    """The table behind MemoryCache. Each method is one atomic step."""

    def __new__(cls, getsizeof: Callable[[Any], float] | None, title: bytes, /) -> Self:
        """Reports count the caches of one `title` together."""

    def __getitem__(self, key: Any, /) -> Any: ...
    def __setitem__(self, key: Any, value: Any, /) -> None: ...
    def __delitem__(self, key: Any, /) -> None: ...
    def __contains__(self, key: object, /) -> bool: ...
    def __len__(self) -> int: ...
    def get(self, key: Any, /, default: Any = None) -> Any: ...
    def pop(self, key: Any, /, default: Any = ...) -> Any: ...
    def popitem(self) -> tuple[Any, Any]: ...
    def clear(self) -> None: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def hits(self) -> int: ...
    @property
    def misses(self) -> int: ...
    @property
    def evictions(self) -> int: ...
    @property
    def _limit(self) -> int:
        """It is sys.maxsize if there is no limit."""

    def _resize(self, limit: float, /) -> None: ...
    def _lower_limit(self, limit: float, /) -> None:
        """Resize, unless the limit is higher than the present one."""

    @classmethod
    def _adopt_get(cls) -> None:
        """Make `get` a method of this subclass itself, which CPython calls faster."""

    def _snapshot(self) -> list[Any]:
        """Return each key, followed by its value."""

def read_settings(memory_limit: bytes, /) -> tuple[int, int]:
    """Return the budget in bytes, and max_handles. An argument that is not empty is the former."""

def set_budget(limit: float, /) -> None: ...
def budget() -> int: ...
def usage() -> int: ...
def share_counters(prefix: bytes, /) -> None:
    """Move the counters into a file with this prefix, where the run's report finds them."""

def save_counters() -> None:
    """Write that file, if its file system did not let it be mapped."""

def encoded_report() -> bytes:
    """Return this process's figures, for _core.report_so_far()."""

def before_fork() -> None: ...
def after_fork_in_parent() -> None: ...
def after_fork_in_child() -> None: ...
def stop_watching() -> None:
    """End the thread that shrinks an idle process, while it can still take the GIL."""

# These reach the shared chunks; src/memory/shared_chunks.h has the rules. Times are those of
# time.monotonic_ns(), and identities and variants have 32 bytes.

Chunks = NewType("Chunks", object)

def chunk_group() -> int:
    """Return the number that only this worker group has."""

def open_chunks(
    volume: int, title: bytes, identity: bytes, opened: int, limit: float, opener: int, /
) -> Chunks:
    """Describe a handle. `opener` is its process's id, or 0 for one of the pool."""

def chunk_settings(chunks: Chunks, /) -> tuple[int, int]:
    """Return when the handle was opened or last cleared, and its limit."""

def resize_chunks(chunks: Chunks, limit: float, /) -> None: ...
def join_pool(chunks: Chunks, limit: float, is_new: bool, /) -> None:
    """Take the lowest limit given, and if `is_new` the time at which the group first opened it."""

def clear_chunks(chunks: Chunks, closes: bool, /) -> None: ...
def has_chunk(chunks: Chunks, variant: bytes, key: bytes, /) -> bool: ...
def get_chunk(chunks: Chunks, variant: bytes, key: bytes, /) -> tuple[bytes, Any, int] | None:
    """Return the form, the bytes, and when their read began. They are a bytearray for an "array".

    The time is 0 for a chunk that a program has stored by hand. An empty variant stands for any
    that the handle itself has stored.
    """

def put_chunk(
    chunks: Chunks,
    variant: bytes,
    key: bytes,
    form: bytes,
    content: bytes,
    read_began: int,
    valid_at: int,
    /,
) -> None:
    """Store a chunk. With an empty variant, only this handle gets it, in this process."""

def outdate_chunks(volume: int, keys: list[bytes], since: int, /) -> tuple[int, bool]:
    """Return the time, and whether nobody else has outdated these keys after `since`."""

def chunk_holdings(chunks: Chunks, /) -> tuple[int, int]:
    """Return the bytes and the number of the chunks that this process has stored through it."""

def chunk_keys(chunks: Chunks, /) -> list[bytes]: ...
