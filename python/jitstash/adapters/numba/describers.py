"""Describes each kind of object that has an identity, for the fingerprint."""

from __future__ import annotations

import ctypes
import enum
import functools
import inspect
from _ctypes import CFuncPtr
from collections.abc import Callable, Iterator, Mapping
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any

import numba
import numpy as np
from llvmlite import ir as llvm_ir
from numba.core import compiler, config, cpu_options, errors, ir, types, withcontexts
from numba.core.ccallback import CFunc
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.core.typing.asnumbatype import as_numba_type
from numba.experimental.jitclass.base import JitClassType
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc
from numba.np.ufunc.ufuncbuilder import UFuncDispatcher
from numba.stencils.stencil import StencilFunc

from . import bytecode, registrations
from .ownership import (
    holds_foreign_code,
    is_foreign_class,
    is_importable,
    is_own_class,
    is_own_function,
)
from .registrations import without_addresses

if TYPE_CHECKING:
    from .fingerprint import Fingerprint

    Describer = Callable[[Fingerprint, Any], None]


def without_ssa_names(local_types: dict[str, object]) -> list[tuple[str, object]]:
    """Compiling adds names such as "x.1" to the user's `locals` dictionary."""
    return sorted((name, kind) for name, kind in local_types.items() if "." not in name)


def address_of(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def options_of(dispatcher: Any) -> dict[str, object]:
    """Return the options as given. Compiling empties a dictionary that is given as parallel=."""
    options: dict[str, object] = dict(dispatcher.targetoptions)
    if isinstance(parallel := options.get("parallel"), dict):
        options["parallel"] = vars(dispatcher).setdefault("_jitstash_parallel", dict(parallel))
    return options


def name_of(subject: object) -> str:
    """Return the names by which Numba's passes and symbols know the object."""
    found = (getattr(subject, name, None) for name in _NAMES)
    names = [name if isinstance(name, str) else None for name in found]
    # A spawned worker knows the main module under another name.
    return ascii(names).replace("__mp_main__", "__main__")


_NAMES = ("__module__", "__qualname__", "__name__", "name", "_name")


def describe_options(walk: Fingerprint, options: Mapping[str, object]) -> None:
    for name, value in sorted(options.items()):
        if name == "pipeline_class" and value is not compiler.Compiler:
            walk.problem("it has a compiler pipeline of its own")
        elif name == "inline" and callable(getattr(value, "_inline", value)):
            walk.problem("a function of the program's decides what is inlined")
        else:
            walk.values(name, value)


def describe_plain(walk: Fingerprint, value: Any) -> bool:
    """Describe a value without an identity. Return False if it is not one."""
    kind = type(value)
    if kind is templates.Signature:
        walk.values("signature", value.return_type, value.args, value.recvr)
        walk.parameters(value.pysig)
    elif kind.__module__ == cpu_options.__name__ and is_own_class(kind):
        state = getattr(value, "__dict__", {}) or {n: getattr(value, n) for n in value.__slots__}
        walk.values(kind.__name__, *sorted(state.items()))
    elif kind is CodeType:
        walk.word(bytecode.summarize(value).digest)
    elif isinstance(value, (llvm_ir.Type, llvm_ir.Constant)) and is_own_class(kind):
        walk.word(ascii(str(value)))
    elif kind is config._OptLevel:
        walk.word(repr(value))
    elif value is withcontexts.parallel_chunksize or value is NotImplemented:
        walk.word(kind.__name__)
    elif value is withcontexts.objmode_context:
        walk.problem("it has an objmode block")
    else:
        return False
    return True


def describe(walk: Fingerprint, subject: Any) -> None:
    bases = type(subject).__mro__  # isinstance() is slow with Numba's abstract classes.
    for kind, describer in _DESCRIBERS:
        if kind in bases:
            describer(walk, subject)
            break
    else:
        _other(walk, subject)
    walk.registered_for(subject)


def _typed_as(walk: Fingerprint, subject: object) -> object:
    """Describe the type that Numba gives the object when it finds it in a global."""
    try:
        kind = cpu_target.typing_context.resolve_value_type(subject)
    except (ValueError, errors.NumbaError) as error:
        # The traceback is part of a cycle, which would keep the arguments of the program's call.
        kind = error.__traceback__ = None
    walk.values(kind)
    return kind


def _other(walk: Fingerprint, subject: Any) -> None:
    """Describe an object that compiled code can at most call, and only through a registration."""
    walk.word(name_of(subject))
    walk.values(id(subject) in registrations.own_subjects)
    if is_own_function(subject):
        walk.code(subject)
    if subject is numba.set_num_threads:  # Its implementation has this limit in a closure.
        walk.values(config.NUMBA_NUM_THREADS)
    if type(subject) is MethodType and id(subject) not in registrations.own_subjects:
        walk.values(subject.__func__, subject.__self__)
    else:
        walk.word(type(getattr(subject, "__self__", None)).__name__)
    kind = _typed_as(walk, subject)
    if type(kind) is not types.Function and not (kind is None and inspect.isroutine(subject)):
        cls = type(subject)
        walk.problem(f"it uses an object of type {cls.__module__}.{cls.__qualname__}")


def _class(walk: Fingerprint, cls: Any) -> None:
    if issubclass(cls, (ctypes._Pointer, ctypes.Array)):  # Their module is the first user's.
        walk.values(cls.__name__, getattr(cls, "_type_", None))
        return
    walk.word(name_of(cls))
    if types.Type in cls.__mro__:
        if is_foreign_class(cls):
            _type_class(walk, cls)
        return
    _typed_as(walk, cls)
    try:
        walk.values(as_numba_type.try_infer(cls))  # isinstance() asks this.
    except errors.NumbaError:
        walk.word("no instance type")
    if not is_foreign_class(cls):
        return
    # Code holds an importable class by its name, and any other by its position.
    walk.values(is_importable(cls), cls.__bases__)
    if issubclass(cls, enum.Enum):
        walk.captured([(name, one.value) for name, one in cls.__members__.items()], is_global=True)
    elif issubclass(cls, tuple) and hasattr(cls, "_fields"):
        walk.values(cls._fields)
        walk.parameters(inspect.signature(cls.__new__))


def is_method(member: object) -> bool:
    """Return whether a member of a class runs code when it is read or called."""
    return hasattr(type(member), "__get__") and not isinstance(member, (types.Type, Dispatcher))


def _type_class(walk: Fingerprint, cls: type) -> None:
    """Numba reads a foreign type's data itself. The type's methods are callbacks."""
    walk.values(is_importable(cls), cls.__bases__)
    for name, member in sorted(foreign_members(cls).items()):
        if is_method(member):
            walk.word(name)
        elif not name.startswith("__") and name != "_abc_impl":
            describe_member(walk, name, member)


def foreign_members(cls: type) -> dict[str, object]:
    """Return the members that the class has from itself or from another foreign class."""
    owners = {name: base for base in reversed(cls.__mro__) for name in vars(base)}
    foreign = set(filter(is_foreign_class, cls.__mro__))
    return {name: vars(base)[name] for name, base in owners.items() if base in foreign}


def describe_member(walk: Fingerprint, name: str, value: object) -> None:
    """Describe what a foreign type holds under a name. Its strings are names, and no data."""
    is_code = callable(value) and not isinstance(value, (type, types.Type))
    if is_code and not is_own_function(value) and name in _names_in_own_types():
        walk.problem(f"Numba may call the attribute {name} of a type, which is no method")
    walk.values(name)
    walk.captured(value, is_global=True, only_arrays=True)


@functools.cache
def _names_in_own_types() -> frozenset[str]:
    classes = [types.Type]
    for cls in classes:
        classes += filter(is_own_class, cls.__subclasses__())
    return frozenset(name for cls in classes for name in vars(cls)) - {"key"}


def _dispatcher(walk: Fingerprint, dispatcher: Any) -> None:
    if dispatcher.targetdescr is not cpu_target or not is_own_class(type(dispatcher)):
        walk.problem(f"it uses {dispatcher.py_func.__qualname__}, which is not Numba's for the CPU")
        return
    core = dispatcher._compiler
    walk.word(name_of(dispatcher))
    walk.values(None if dispatcher._can_compile else dispatcher.nopython_signatures)
    describe_options(walk, {"pipeline_class": core.pipeline_class})
    walk.parameters(core.pysig)
    # The type of an omitted array stands for that very array, so a signature needs its position.
    defaults = (parameter.default for parameter in core.pysig.parameters.values())
    walk.values([types.Omitted(default) for default in defaults if isinstance(default, np.ndarray)])
    walk.code(core.py_func)
    _kernel(walk, dispatcher)


def _kernel(walk: Fingerprint, dispatcher: Any) -> None:
    walk.code(dispatcher.py_func)
    describe_options(walk, options_of(dispatcher))
    walk.values(without_ssa_names(dispatcher.locals))


def _ufunc(walk: Fingerprint, ufunc: Any) -> None:
    # A call takes any loop that its arguments can be cast to, before it compiles a new one.
    kernel = ufunc._dispatcher
    walk.mutable.append(without_addresses(str(list(kernel.overloads))))
    walk.values("ufunc", kernel, ufunc._frozen, ufunc.identity)
    walk.values(getattr(ufunc, "reorderable", None))  # Older versions do not have it.
    walk.word(name_of(ufunc))


def _gufunc(walk: Fingerprint, gufunc: Any) -> None:
    builder = gufunc.gufunc_builder
    walk.mutable.append(without_addresses(str(builder._sigs)))
    walk.values("gufunc", builder.nb_func, builder.signature, gufunc._frozen, builder.writable_args)
    describe_options(walk, builder.targetoptions)


def _stencil(walk: Fingerprint, stencil: Any) -> None:
    walk.values("stencil", stencil.mode, stencil.options)
    walk.mutable.append(ascii(stencil.neighborhood))  # The first compile fills it in.
    walk.code(stencil.kernel_ir.func_id.func)
    for block in stencil.kernel_ir.blocks.values():  # Its globals were frozen when it was defined.
        for assignment in block.find_insts(ir.Assign):
            source = assignment.value
            if not isinstance(source, (ir.Global, ir.FreeVar)):
                continue
            if not isinstance(source.value, ModuleType):
                walk.captured(source.value, is_global=True)
            elif source.value is not stencil.kernel_ir.func_id.func.__globals__.get(source.name):
                walk.problem(f"a stencil holds the module {source.value.__name__}")


def _intrinsic(walk: Fingerprint, intrinsic: Any) -> None:
    walk.word(name_of(intrinsic))
    if is_own_function(intrinsic._defn) and id(intrinsic) in registrations.own_subjects:
        walk.word(f"own:{intrinsic._defn.__code__.co_firstlineno}")
    _typed_as(walk, intrinsic)


def _pointer(walk: Fingerprint, address: int) -> None:
    """Code is called through a pointer that is bound at load, so only its type is in the key."""
    walk.values("pointer", walk.addresses.setdefault(address, len(walk.addresses)))


def _cfunc(walk: Fingerprint, cfunc: Any) -> None:
    _pointer(walk, cfunc.address)
    walk.values(cfunc.__qualname__, cfunc._sig)


def _ctypes_function(walk: Fingerprint, function: Any) -> None:
    _pointer(walk, address_of(function))
    walk.word(name_of(function))
    walk.values(function.restype, tuple(function.argtypes or ()), function._flags_)


def _jitclass(walk: Fingerprint, cls: Any) -> None:
    walk.values("jitclass", cls.class_type)


def _function_type(walk: Fingerprint, kind: Any) -> None:
    walk.values(kind.typing_key)
    for template in kind.templates:
        if id(template) not in registrations.own_templates:
            walk.word(template_options(template))
            walk.callback(template)


def template_options(template: Any) -> str:
    """Return what decides whether a template is asked, and with which form of its arguments."""
    target = (getattr(template, "metadata", None) or {}).get("target")
    inline = getattr(getattr(template, "_inline", None), "_inline", None)
    how = "by a function" if callable(inline) else inline
    return ascii((bool(getattr(template, "prefer_literal", False)), target, how))


def _bound_function(walk: Fingerprint, kind: Any) -> None:
    template = kind.template
    walk.values(kind.typing_key, kind.this, getattr(template, "_overload_func", None))
    walk.word(template_options(template))
    if holds_foreign_code(template) or not is_own_function(getattr(template, "generic", None)):
        walk.callback(template)


def _type(walk: Fingerprint, kind: Any) -> None:
    cls = type(kind)
    walk.values(cls)
    if is_foreign_class(cls):
        # Numba may read any attribute, also one that the type's key leaves out.
        for name, value in _state_of(kind):
            describe_member(walk, name, value)
    elif isinstance(kind, types.Dispatcher):
        walk.values(kind.dispatcher)
    elif isinstance(kind, types.Omitted):
        walk.captured(kind.value)
    elif isinstance(kind, types.ExternalFunction):
        walk.values(kind.symbol, kind.sig)
    elif isinstance(kind, types.ExternalFunctionPointer):
        if not is_own_function(kind.get_pointer):
            walk.problem("a function of the program's finds the address of a C function")
        walk.values(kind.key)
    elif isinstance(kind, types.BaseFunction):
        _function_type(walk, kind)
    elif isinstance(kind, types.BoundFunction):
        _bound_function(walk, kind)
    elif isinstance(kind, types.ClassType):
        walk.values(kind.class_name, kind.instance_type, kind.struct)
        walk.values(kind.jit_methods, kind.jit_props, kind.jit_static_methods)
    elif isinstance(kind, types.ClassInstanceType):
        walk.values(kind.class_type)
    elif isinstance(kind, types.DeferredType):
        walk.values(kind._define)
    elif isinstance(kind, types.Literal):
        walk.captured(kind.literal_value)
    elif isinstance(kind.key, str):
        # A name does not say which class a named tuple or a jitclass within it stands for.
        walk.word(ascii(without_addresses(kind.key)))
        walk.values(*_types_within(list(_state_of(kind))))
    else:
        walk.values(kind.key)


def _state_of(kind: Any) -> Iterator[tuple[str, object]]:
    """Yield a type's attributes, without those that it fills in on first use."""
    for name, value in sorted(vars(kind).items()):
        member = next((vars(cls)[name] for cls in type(kind).__mro__ if name in vars(cls)), None)
        is_lazy = isinstance(getattr(member, "original", member), functools.cached_property)
        if not is_lazy and name not in ("_code", "_literal_type_cache", "_impl_keys", "_depth"):
            yield name, without_addresses(value) if name == "name" else value


def _types_within(value: object) -> list[object]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, (tuple, list)):
        return [found for item in value for found in _types_within(item)]
    return [value] if isinstance(value, types.Type) else []


_DESCRIBERS: tuple[tuple[type, Describer], ...] = (
    (types.Type, _type),
    (Dispatcher, _dispatcher),
    (JitClassType, _jitclass),
    (type, _class),
    (FunctionType, _other),
    (UFuncDispatcher, _kernel),
    (DUFunc, _ufunc),
    (GUFunc, _gufunc),
    (StencilFunc, _stencil),
    (_Intrinsic, _intrinsic),
    (CFunc, _cfunc),
    (CFuncPtr, _ctypes_function),
)
