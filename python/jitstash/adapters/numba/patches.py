"""Numba has no interface for another cache, so its methods are patched.

All that the patches need is looked up before the first is applied: on a Numba that lacks
something, apply() raises and changes nothing.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
from numba.core import (
    bytecode,
    caching,
    callconv,
    codegen,
    compiler,
    imputils,
    pythonapi,
    serialize,
)
from numba.core.base import BaseContext
from numba.core.ccallback import CFunc
from numba.core.cpu import CPUContext
from numba.core.datamodel import DataModelManager
from numba.core.dispatcher import Dispatcher
from numba.core.interpreter import Interpreter
from numba.core.rewrites.registry import RewriteRegistry
from numba.core.typeconv.typeconv import TypeManager
from numba.core.typed_passes import InlineOverloads
from numba.core.types import abstract
from numba.core.typing import context, templates
from numba.np.ufunc import parallel, ufuncbuilder, wrappers
from numba.np.ufunc.ufuncbuilder import UFuncDispatcher

from ..._attach import after_submodules
from ..common import patching
from . import (
    addresses,
    compiles,
    embedded,
    interception,
    internals,
    loops,
    memos,
    relocations,
    rewriting,
    snapshots,
    surroundings,
    watching,
)

_Wrapper = tuple[Any, str, str, Callable[..., Any]]

# Each row has a function's owner, name and parameters, and a wrapper that takes the original first.
_WRAPPERS: list[_Wrapper] = [
    (Dispatcher, "compile", "self sig", compiles.compile_function),
    (Dispatcher, "recompile", "self", compiles.recompile),
    (CFunc, "compile", "self", compiles.compile_cfunc),
    (UFuncDispatcher, "_compile_core", "self sig flags locals", compiles.compile_kernel),
    (wrappers._GufuncWrapper, "build", "self", loops.build),
    (
        ufuncbuilder,
        "build_ufunc_wrapper",
        "library context fname signature objmode cres",
        loops.build_ufunc_wrapper,
    ),
    (parallel, "build_gufunc_kernel", "library ctx info sig inner_ndim", loops.build_gufunc_kernel),
    (
        Dispatcher,
        "__init__",
        "self py_func locals targetoptions pipeline_class",
        compiles.init_dispatcher,
    ),
    (UFuncDispatcher, "__init__", "self py_func locals targetoptions", compiles.init_dispatcher),
    (Dispatcher, "_reduce_states", "self", compiles.reduce_states),
    (UFuncDispatcher, "_reduce_states", "self", compiles.reduce_states),
    (templates._OverloadFunctionTemplate, "_get_impl", "self args kws", memos.get_impl),
    (templates._IntrinsicTemplate, "generic", "self args kws", memos.intrinsic_generic),
    (
        BaseContext,
        "compile_subroutine",
        "self builder impl sig locals flags caching",
        memos.compile_subroutine,
    ),
    (
        BaseContext,
        "_compile_subroutine_no_cache",
        "self builder impl sig locals flags",
        memos.compile_new_subroutine,
    ),
    (codegen.CPUCodeLibrary, "add_linking_library", "self library", memos.add_linking_library),
    (DataModelManager, "lookup", "self fetype", memos.model_lookup),
    (context.CallStack, "__getitem__", "self index", surroundings.call_stack_item),
    (
        context.BaseContext,
        "resolve_module_constants",
        "self typ attr",
        memos.resolve_module_constants,
    ),
    (InlineOverloads, "_get_attr_info", "self state expr", watching.inliner_info),
    (InlineOverloads, "_get_callable_info", "self state expr", watching.inliner_info),
    (RewriteRegistry, "apply", "self kind state", rewriting.apply_rewrites),
    (Interpreter, "get_global_value", "self name", snapshots.get_global_value),
    (Interpreter, "get_closure_value", "self index", snapshots.get_closure_value),
    (BaseContext, "make_constant_array", "self builder typ ary", snapshots.make_constant_array),
    (templates.Registry, "__init__", "self", interception.registry_init),
    (imputils.Registry, "__init__", "self name", interception.registry_init),
    (BaseContext, "install_registry", "self registry", interception.install_registry),
    (context.BaseContext, "install_registry", "self registry", interception.install_registry),
    (context.BaseContext, "insert_function", "self ft", interception.insert_function),
    (context.BaseContext, "insert_attributes", "self at", interception.insert_attributes),
    (context.BaseContext, "_insert_global", "self gv gty", interception.insert_global),
    *(
        (BaseContext, name, "self defns", interception.insert_lowerings(table))
        for name, table in interception.LOWERINGS.items()
    ),
    (abstract._TypeMetaclass, "__init__", "cls name bases orig_vars", interception.type_class_init),
    (TypeManager, "set_compatible", "self fromty toty by", interception.set_compatible),
    (llvm, "set_option", "name option", interception.set_llvm_option),
    (serialize, "dumps", "obj", embedded.dumps),
    (pythonapi.PythonAPI, "serialize_object", "self obj", embedded.serialize_object),
    (
        callconv.CPUCallConv,
        "build_excinfo_struct",
        "self exc exc_args loc func_name",
        embedded.build_excinfo_struct,
    ),
]
if hasattr(context, "_ResolveCache"):  # Older versions do not remember failures.
    _WRAPPERS += [
        (
            context.CallStack,
            "lookup_resolve_cache",
            "self func args kws",
            memos.lookup_resolve_cache,
        ),
        (context._ResolveCache, "mark_error", "self exc", memos.mark_failure),
        (context._ResolveCache, "mark_failed", "self", memos.mark_failure),
    ]
# The adapter calls or replaces these.
_PARAMETERS = (
    (bytecode.FunctionIdentity, "from_function", "pyfunc"),
    (Dispatcher, "enable_caching", "self"),
    (CFunc, "enable_caching", "self"),
    (UFuncDispatcher, "enable_caching", "self"),
    (wrappers._GufuncWrapper, "_compile_wrapper", "self wrapper_name"),
    (wrappers, "GufWrapperCache", "py_func"),
    (caching.NullCache, "load_overload", "self sig target_context"),
    (caching.NullCache, "save_overload", "self sig cres"),
    (CPUContext, "add_dynamic_addr", "self builder intaddr info"),
    (CPUContext, "get_executable", "self library fndesc env"),
    (callconv.CPUCallConv, "_get_try_state", "self builder"),
    (codegen.JITCodeLibrary, "serialize_using_object_code", "self"),
    (codegen.JITCodeLibrary, "_set_compiled_object", "self value"),
    (codegen.JITCodeLibrary, "_finalize_final_module", "self"),
    (wrappers._wrapper_info, "__new__", "_cls library env name"),
    (codegen.JitEngine, "is_symbol_defined", "self name"),
)
_RESULT_FIELDS = {
    *("typing_context", "target_context", "entry_point", "typing_error", "type_annotation"),
    *("signature", "objectmode", "lifted", "fndesc", "library", "call_helper", "environment"),
    *("metadata", "reload_init", "referenced_envs"),
}


def _check_numba() -> None:
    for owner, name, parameters in (*_PARAMETERS, *(row[:3] for row in _WRAPPERS)):
        patching.expect(owner, name, parameters)
    if unknown := set(compiler.CompileResult._fields) ^ _RESULT_FIELDS:
        raise TypeError(f"CompileResult differs in {', '.join(sorted(unknown))}")


def apply(*, is_late: bool) -> None:
    """Patch Numba. If that `is_late`, the program may have used or changed Numba already."""
    _check_numba()
    relocations.make_names_unique()
    CPUContext.add_dynamic_addr = addresses.load_address

    Dispatcher.enable_caching = lambda self: compiles.mark(self, "_cache")
    CFunc.enable_caching = lambda self: compiles.mark(self, "_cache")
    UFuncDispatcher.enable_caching = lambda self: compiles.mark(self, "cache")
    Dispatcher.overloads = property(compiles.overloads, compiles.set_overloads)
    wrappers.GufWrapperCache = compiles.Marked
    caching.NullCache.load_overload = compiles.load_overload
    caching.NullCache.save_overload = compiles.save_overload
    patching.replace(*(patching.around(owner, name, call) for owner, name, _, call in _WRAPPERS))
    surroundings.start()
    interception.start(is_late=is_late)
    internals.start()
    for package in ("numba", "llvmlite"):
        after_submodules(package, internals.track)
