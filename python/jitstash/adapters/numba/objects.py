"""What the fingerprint must know of each of Numba's own kinds of object."""

from __future__ import annotations

import ctypes
import enum
import functools
import re
import sys
from _ctypes import CFuncPtr
from collections.abc import Callable
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from numba.core import config, cpu_options, ir, types, withcontexts
from numba.core.ccallback import CFunc
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.experimental.jitclass.base import JitClassType
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc
from numba.np.ufunc.ufuncbuilder import UFuncDispatcher
from numba.stencils.stencil import StencilFunc

from .extensions import home_of, is_importable, is_known, is_template, template_members

if TYPE_CHECKING:
    from .fingerprint import Fingerprint

    Describer = Callable[[Fingerprint, Any], None]

# Captured data beyond these sizes in bytes counts as a data set. Tables are mostly globals.
SMALL_TABLE = 4096
SMALL_CAPTURE = 256

_ADDRESS = re.compile(r" at 0x[0-9a-f]+(?=>)|(?<=\w)#[0-9a-f]{5,}(?=<)|(?<=DeferredType)#\d+")
_HEAP_TYPE = 1 << 9
# StructRefProxy remembers its compiled constructor in the class.
_BOOKKEEPING = re.compile(
    r"_abc_impl|_is_internal|_StructRefProxy__numba_ctor|__(module|qualname|doc|firstlineno"
    r"|static_attributes|annotat\w+|abstractmethods|slotnames|orig_bases|parameters)__"
)


def without_addresses(text: str) -> str:
    return _ADDRESS.sub("", text)


def without_ssa_names(local_types: dict[str, object]) -> list[tuple[str, object]]:
    """Compiling adds names such as "x.1" to the user's `locals` dictionary."""
    return sorted((name, kind) for name, kind in local_types.items() if "." not in name)


def address_of(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def is_jitable(code: object) -> bool:
    """Return whether the template is register_jitable's, which runs nothing of the user's."""
    overload = getattr(code, "_overload_func", None)
    return getattr(overload, "__qualname__", "").startswith("register_jitable.")


def is_library_ufunc(ufunc: np.ufunc) -> bool:
    names = ("numpy", "numpy.strings", "scipy.special", "scipy.special._ufuncs")
    spaces = (vars(sys.modules[name]) for name in names if name in sys.modules)
    return any(space.get(ufunc.__name__) is ufunc for space in spaces)


def settings_frozen_by(function: FunctionType) -> tuple[object, ...]:
    """Return the settings that one of Numba's functions copies into its callers."""
    return (config.NUMBA_NUM_THREADS,) if function.__name__ == "set_num_threads" else ()


def parts_of(value: Any) -> tuple[object, ...] | None:
    """Return what one of Numba's plain values consists of, or None if this is not one."""
    if isinstance(value, templates.Signature):
        return value.return_type, value.args, value.recvr
    if type(value).__module__ == cpu_options.__name__:
        state = getattr(value, "__dict__", {}) or {n: getattr(value, n) for n in value.__slots__}
        return tuple(sorted(state.items()))
    if value is withcontexts.parallel_chunksize:
        return ()
    if type(value) is config._OptLevel:
        return (repr(value),)
    return None


def is_static(cls: type) -> bool:
    """Return whether a library's class is fixed by its name, and not made from arguments."""
    return not cls.__flags__ & _HEAP_TYPE or is_importable(cls)


def class_name(cls: type) -> tuple[object, ...]:
    # Numba embeds a pickle of the class, which is a reference only if the class is importable.
    return cls.__module__, cls.__qualname__, is_importable(cls)


def class_members(cls: type) -> dict[str, object]:
    members = {
        name: value
        for name, value in sorted(vars(cls).items())
        if not _BOOKKEEPING.fullmatch(name)
        and not isinstance(value, (GetSetDescriptorType, MemberDescriptorType))
    }
    if not issubclass(cls, enum.Enum) and "_field_defaults" not in members:
        return members
    # Of an enum or a named tuple, most members are the standard library's own making.
    own = {name: value for name, value in members.items() if _is_users_method(value)}
    if issubclass(cls, enum.Enum):
        return own | {"": [(name, one.value) for name, one in cls.__members__.items()]}
    return own | {name: members[name] for name in ("_fields", "_field_defaults")}


def _is_users_method(member: object) -> bool:
    function = getattr(member, "__func__", None) or getattr(member, "fget", member)
    home = home_of(function) if isinstance(function, FunctionType) else ""
    return bool(home) and not is_known(home)


def options_of(dispatcher: Any) -> dict[str, object]:
    """Return the options as given. Compiling empties a dictionary that is given as parallel=."""
    options: dict[str, object] = dict(dispatcher.targetoptions)
    if isinstance(parallel := options.get("parallel"), dict):
        options["parallel"] = vars(dispatcher).setdefault("_jitstash_parallel", dict(parallel))
    return options


def _dispatcher(walk: Fingerprint, dispatcher: Any) -> None:
    if dispatcher.targetdescr is not cpu_target:
        walk.problem(f"it uses {dispatcher.py_func.__qualname__}, which is not for the CPU")
        return
    frozen = None if dispatcher._can_compile else dispatcher.nopython_signatures
    walk.values(type(dispatcher), dispatcher._compiler.pipeline_class, frozen)
    _kernel(walk, dispatcher)


def _kernel(walk: Fingerprint, dispatcher: Any) -> None:
    options = sorted(options_of(dispatcher).items())
    walk.values(dispatcher.py_func, options, without_ssa_names(dispatcher.locals))


def _ufunc(walk: Fingerprint, ufunc: Any) -> None:
    # A call takes any loop that its arguments can be cast to, before it compiles a new one.
    kernel = ufunc._dispatcher
    walk.values("ufunc", kernel, list(kernel.overloads), ufunc._frozen, ufunc.identity)


def _gufunc(walk: Fingerprint, gufunc: Any) -> None:
    builder = gufunc.gufunc_builder
    walk.values("gufunc", builder.nb_func, builder.signature, builder._sigs, gufunc._frozen)
    walk.values(sorted(builder.targetoptions.items()), builder.writable_args)


def _stencil(walk: Fingerprint, stencil: Any) -> None:
    walk.values("stencil", stencil.kernel_ir.func_id.func, stencil.mode, stencil.options)
    for block in stencil.kernel_ir.blocks.values():  # Its globals were frozen when it was defined.
        for assignment in block.find_insts(ir.Assign):
            source = assignment.value
            if isinstance(source, (ir.Global, ir.FreeVar)):
                is_module = isinstance(source.value, ModuleType)
                walk.captured(source.value.__name__ if is_module else source.value, SMALL_TABLE)


def _intrinsic(walk: Fingerprint, intrinsic: Any) -> None:
    walk.runs_foreign_code |= not is_known(home_of(intrinsic._defn))
    walk.values("intrinsic", intrinsic._defn, intrinsic._prefer_literal, intrinsic._ctor_kwargs)


def _pointer(walk: Fingerprint, address: int) -> None:
    """Code is called through a pointer that is bound at load, so only its type is in the key."""
    walk.values("pointer", walk.addresses.setdefault(address, len(walk.addresses)))


def _cfunc(walk: Fingerprint, cfunc: Any) -> None:
    _pointer(walk, cfunc.address)
    walk.values(cfunc.__qualname__, cfunc._sig)


def _ctypes_function(walk: Fingerprint, function: Any) -> None:
    _pointer(walk, address_of(function))
    name = getattr(function, "__name__", None)
    walk.values(name, function.restype, tuple(function.argtypes or ()), function._flags_)


def _jitclass(walk: Fingerprint, cls: Any) -> None:
    walk.values("jitclass", cls.class_type)


def _template(walk: Fingerprint, template: type) -> None:
    members = template_members(template)
    if members["base"] is template:
        walk.values(template.__module__, template.__qualname__)
    else:
        walk.values("template", sorted(members.items(), key=lambda member: member[0]))


def _type(walk: Fingerprint, kind: Any) -> None:
    walk.values(type(kind))
    if isinstance(kind, types.Dispatcher):
        walk.values(kind.dispatcher)
    elif isinstance(kind, types.Omitted):
        walk.captured(kind.value, SMALL_CAPTURE)
    elif isinstance(kind, types.ExternalFunction):
        walk.values(kind.symbol, kind.sig)
    elif isinstance(kind, types.BaseFunction):
        walk.values(kind.typing_key)
    elif isinstance(kind, types.ClassType):
        walk.values(kind.class_name, kind.instance_type, kind.struct)
        walk.values(kind.jit_methods, kind.jit_props, kind.jit_static_methods)
    elif isinstance(kind, types.ClassInstanceType):
        walk.values(kind.class_type)
    elif isinstance(kind, types.DeferredType):
        walk.values(kind._define)
    elif isinstance(kind, types.Literal):
        walk.captured(kind.literal_value, SMALL_CAPTURE)
    elif not is_known(home_of(type(kind))):
        # Its overloads may read any attribute, also one that its key leaves out.
        lazy = functools.cached_property
        state = {
            name: without_addresses(value) if name == "name" else value
            for name, value in sorted(vars(kind).items())
            if name != "_code" and not isinstance(getattr(type(kind), name, None), lazy)
        }
        walk.captured(state, SMALL_TABLE)
    elif isinstance(kind.key, str):
        # A name does not say which class a named tuple or a jitclass within it stands for.
        walk.values(without_addresses(kind.key), *_types_within(sorted(vars(kind).items())))
    else:
        walk.captured(kind.key, SMALL_TABLE)


def _types_within(value: object) -> list[object]:
    if isinstance(value, (tuple, list)):
        return [found for item in value for found in _types_within(item)]
    return [value] if isinstance(value, types.Type) else []


_DESCRIBERS: tuple[tuple[type, Describer], ...] = (
    (types.Type, _type),
    (Dispatcher, _dispatcher),
    (UFuncDispatcher, _kernel),
    (DUFunc, _ufunc),
    (GUFunc, _gufunc),
    (StencilFunc, _stencil),
    (_Intrinsic, _intrinsic),
    (CFunc, _cfunc),
    (CFuncPtr, _ctypes_function),
    (JitClassType, _jitclass),
)


def describer_for(value: object) -> Describer | None:
    """Return how to describe one of Numba's objects that has an identity, or None."""
    bases = type(value).__mro__  # isinstance() is slow with Numba's abstract classes.
    for kind, describer in _DESCRIBERS:
        if kind in bases:
            return describer
    return _template if isinstance(value, type) and is_template(value) else None
