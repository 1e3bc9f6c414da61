from typing import Literal, NewType

Handle = NewType("Handle", object)
Imports = NewType("Imports", object)
KeyLock = NewType("KeyLock", object)

version: str
cpu_identity: str
libc_identity: str

def open(name: bytes, /) -> Handle:
    """Open a namespace under the JITSTASH_* variables as they are now."""

def get(handle: Handle, key: bytes, /) -> bytes | None: ...
def get_agreed(handle: Handle, key: bytes, /) -> bytes | None: ...
def is_agreed(handle: Handle, /) -> bool: ...
def get_or_lock(handle: Handle, key: bytes, /) -> bytes | KeyLock:
    """Return the value, or else a lock on the key, for which others on the node wait."""

def peek_or_lock(handle: Handle, key: bytes, /) -> bytes | KeyLock:
    """Like get_or_lock, but the value is a hit only once count_hit() says so."""

def count_hit(handle: Handle, key: bytes, /) -> None: ...
def contains(handle: Handle, key: bytes, /) -> bool: ...
def note_unmarked(handle: Handle, label: bytes, seconds: float, /) -> None:
    """Record a compile that the program has not asked to cache, and that `--cache all` would."""

def unlock(lock: KeyLock, /) -> None: ...
def put(
    handle: Handle,
    key: bytes,
    value: bytes,
    label: bytes,
    notes: bytes,
    seconds: float,
    reach: Literal["tiers", "owner", "node"],
    was_computed: bool,
    /,
) -> None:
    """Store the value, unless the key has one. `notes` are lines of "topic<tab>hash".

    With the reach "owner" the entry is published only where no other user can read it, and with
    "node" it is never published. A value over the limit raises ValueError, unless it
    `was_computed` after a miss: then it is only not stored.
    """

def decline(handle: Handle, key: bytes, reason: bytes, label: bytes, seconds: float, /) -> None:
    """Record a compile that is not stored, and let nobody wait for the key again."""

def settings_as_variables(*settings: tuple[str, bytes]) -> dict[str, str]:
    """Check the settings, and return the variables that stand for them."""

def node_variables() -> dict[str, str]:
    """Return the variables that name the run, and point the frameworks' caches at this node."""

def stage(framework: str, variant: str, /) -> dict[str, str]:
    """Fill the framework's directory, and return its variable, unless the user has set that."""

def stage_for_module(module: str, /) -> dict[str, str]:
    """The same, for the frameworks whose declarations name the module."""

def restore_directories() -> None:
    """Make the frameworks' directories again, if the node directory was deleted."""

def remember_environment() -> None:
    """Keep the present settings even if the program clears its environment."""

def cache_mode() -> Literal["marked", "all", "none"]: ...
def broadcast_place() -> tuple[str, bool]:
    """Return the node directory, or "" if no tier is used, and if its broadcast is confirmed."""

def write_broadcast(path: bytes, /) -> None:
    """Read the tiers into one file. Like adopt_broadcast, it raises RuntimeError."""

def adopt_broadcast(name: str, /) -> None:
    """Verify that file of the node directory and make it the job's, or else remove it."""

def count_allocated_nodes() -> int:
    """Return the nodes of the whole allocation, or 0 if its variables and host file do not tell."""

def reload_broadcast(agreed: bool, nodes_of_job: int, /) -> bytes:
    """Use the broadcast from now on. With `nodes_of_job` above 0, confirm it for later steps.

    Return what identifies its entries, or b"" if it is gone or could not be confirmed.
    """

def discard_broadcast() -> None:
    """Remove this node's broadcast, so that its processes read the tiers again."""

def pytools_data() -> list[tuple[bytes, bytes]]:
    """Return the keys and values that version 0.1 stored for pytools, or raise RuntimeError."""

def is_in_node_directory(path: bytes, /) -> bool:
    """Tell a directory that jitstash gave to a framework from one that the user chose."""

def warn(topic: str, message: bytes, hides_compiles: bool, /) -> None:
    """Print the message once for each topic, node and job."""

def report_so_far(memory: bytes, /) -> bytes:
    """Return this process's report as JSON. `memory` is from _memory.encoded_report(), or empty."""

def memory_directory() -> bytes:
    """Return where memory caches keep their counters for this run, or b"" if nobody reads them."""

def install_prefix() -> bytes:
    """Return the directory that holds bin/jitstash, or b"" if none does."""

def finish() -> None:
    """Publish and report, unless a launcher on this node will."""

def read_own_file(path: str, /) -> bytes | None:
    """Return a file of this install from the node's copy, or None if the caller should read it."""

def stamp_of(path: str, /) -> bytes | None:
    """Return what changes whenever the file does, or None if its times cannot show that."""

def open_imports(python_version: str, prefix: str, /) -> Imports | None:
    """Return None if imports are off. The functions below return None for "read it yourself"."""

def list_directory(imports: Imports, path: str, /) -> str | None:
    """Return the names, each followed by a null character."""

def read_source(imports: Imports, path: str, /) -> bytes | None: ...
def read_bytecode(imports: Imports, source: str, pyc: str, /) -> bytes | None: ...
def find_compiled(
    imports: Imports, path: str, text: bytes, compiler: str, /
) -> bytes | KeyLock: ...
def keep_compiled(
    imports: Imports, path: str, text: bytes, compiler: str, code: bytes, seconds: float, /
) -> None:
    """Store the marshalled code. If it is empty, let nobody wait for that source again."""

def forget_imports(imports: Imports, /) -> None:
    """Ask the server again for each directory and source that this process goes on to use."""
