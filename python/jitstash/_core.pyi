from typing import Literal, NewType

Handle = NewType("Handle", object)
Turn = NewType("Turn", object)

version: str

def open(name: bytes, /) -> Handle:
    """Open a namespace under the JITSTASH_* variables as they are now."""

def get(handle: Handle, key: bytes, /) -> bytes | None: ...
def get_agreed(handle: Handle, key: bytes, /) -> bytes | None: ...
def is_agreed(handle: Handle, /) -> bool: ...
def get_or_take_turn(handle: Handle, key: bytes, /) -> bytes | Turn:
    """Return the value, or else the turn to compile it, for which others on the node wait."""

def peek_or_take_turn(handle: Handle, key: bytes, /) -> tuple[bytes, float] | Turn:
    """The same, but the value comes with its compile time, and is no hit until count_hit()."""

def count_hit(handle: Handle, key: bytes, seconds: float, /) -> None: ...
def end_turn(turn: Turn, /) -> None: ...
def put(handle: Handle, key: bytes, value: bytes, label: bytes, seconds: float, /) -> None: ...
def offer(handle: Handle, key: bytes, value: bytes, label: bytes, seconds: float, /) -> None:
    """Like put, but a value over the limit is dropped and raises nothing."""

def offer_to_owner(
    handle: Handle, key: bytes, value: bytes, label: bytes, seconds: float, /
) -> None:
    """Like offer, but the entry is published only where no other user can read it."""

def keep(handle: Handle, key: bytes, value: bytes, label: bytes, seconds: float, /) -> None:
    """Like offer, but the entry never leaves the node."""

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
def delivery_place() -> tuple[str, bool]:
    """Return the node directory, or "" if no tier is used, and if its delivery is confirmed."""

def make_parcel(path: bytes, /) -> None:
    """Read the tiers into one file. Like adopt_delivery, it raises RuntimeError."""

def adopt_delivery(name: str, /) -> None:
    """Verify that file of the node directory and make it the job's, or else remove it."""

def take_delivery(agreed: bool, nodes: int, /) -> None:
    """Use the delivery from now on, and confirm it if all the job's `nodes` have it."""

def pytools_data() -> list[tuple[bytes, bytes]]:
    """Return the keys and values that version 0.1 stored for pytools, or raise RuntimeError."""

def is_in_node_directory(path: bytes, /) -> bool:
    """Tell a directory that jitstash gave to a framework from one that the user chose."""

def warn(topic: str, message: bytes, hides_compiles: bool, /) -> None:
    """Print the message once for each topic, node and job."""

def finish() -> None:
    """Publish and report, unless a launcher on this node will."""
