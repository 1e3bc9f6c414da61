"""Turns compiled code into an entry's bytes, and back."""

from __future__ import annotations

import copy
import functools
import io
import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm
from numba.core import serialize, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompileResult
from numba.core.environment import Environment, lookup_environment
from numba.core.registry import cpu_target

from .embedded import has_identity
from .errors import Uncacheable
from .parts import Objects
from .registrations import without_addresses
from .relocations import Relocations


class _Pickler(serialize.NumbaPickler):  # type: ignore[misc]
    """Refers to the entry's objects by position. A copy of a dispatcher is a new type."""

    def __init__(self, file: io.BytesIO, objects: Objects) -> None:
        super().__init__(file, protocol=pickle.HIGHEST_PROTOCOL)
        self._objects = objects

    def persistent_id(self, value: object) -> object:
        if id(value) in self._objects.positions:
            return self._objects.positions[id(value)]
        if isinstance(value, Environment):
            return value.globals.get("__name__"), value.env_name, value.consts
        if has_identity(value) or (
            isinstance(value, types.Type)
            and isinstance(value.key, str)
            and value.key != without_addresses(value.key)
        ):
            raise Uncacheable(f"its result involves {without_addresses(str(value))}")
        return None


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, objects: Objects) -> None:
        super().__init__(io.BytesIO(data))
        self._objects = objects

    def persistent_load(self, reference: Any) -> object:
        if isinstance(reference, int):
            return self._objects.subjects[reference]
        module, name, constants = reference
        environment = lookup_environment(name)
        if environment is None:
            # Only object mode reads these globals, so the module need not exist here.
            environment = Environment(getattr(sys.modules.get(module), "__dict__", {}))
            environment.consts[:] = constants
            environment.env_name = name
            Environment._memo[name] = environment
        return environment


def dumps(value: object, objects: Objects) -> bytes:
    file = io.BytesIO()
    _Pickler(file, objects).dump(value)
    return file.getvalue()


def loads(data: bytes, objects: Objects) -> Any:
    return _Unpickler(data, objects).load()


class _LoadedLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Parses its bitcode only when a caller links it, or the program inspects it."""

    bitcode: bytes

    @functools.cached_property
    def _shared_module(self) -> Any:
        return llvm.parse_bitcode(self.bitcode)

    @functools.cached_property
    def _final_module(self) -> Any:
        return self._shared_module


@dataclass
class StoredLibrary:
    """Holds object code, with the bitcode that callers link."""

    name: str
    object_code: bytes
    bitcode: bytes
    symbols: list[str]  # The code defines these.
    relocations: Relocations
    environments: list[Any]
    start_up: list[Callable[[], None]]

    @classmethod
    def of(cls, library: Any, objects: Objects) -> StoredLibrary:
        name, _, (object_code, bitcode) = library.serialize_using_object_code()
        module, engine = library._final_module, library.codegen._engine
        variables = [*module.global_variables]
        found = (lookup_environment(variable.name) for variable in variables)
        return cls(
            name,
            object_code,
            bitcode,
            [value.name for value in (*module.functions, *variables) if not value.is_declaration],
            Relocations.of(module, object_code, objects, engine),
            [environment for environment in found if environment is not None],
            list(getattr(library, "_reload_init", ())),
        )

    def load(self, objects: Objects) -> Any:
        codegen = cpu_target.target_context.codegen()
        for function in self.start_up:
            function()
        self.relocations.prepare(objects, codegen._engine)
        library = _LoadedLibrary(codegen, self.name)
        library.enable_object_caching()
        library._set_compiled_object(self.object_code)
        library._finalize_final_module()  # This loads the object code, for an empty module.
        codegen._engine._defined_symbols.update(self.symbols)
        self.relocations.complete(library)
        for environment in self.environments:
            codegen.set_env(environment.env_name, environment)
        # Numba forgets this on load, and callers then never start the thread pool.
        library._reload_init = set(self.start_up)
        # The code holds bare pointers to these.
        library._jitstash_keeps = [
            *self.environments,
            *(objects.subjects[at] for at in self.relocations.positions()),
        ]
        # The bitcode is the optimized module, so inspect_llvm() and inspect_asm() can show it.
        del library._final_module, library._shared_module
        library.bitcode, library._disable_inspection = self.bitcode, False
        return library


def _bare(descriptor: Any) -> Any:
    """Return a function's descriptor without what only its own compile needed."""
    bare = copy.copy(descriptor)
    bare.typemap = bare.calltypes = bare.global_dict = None
    return bare


@dataclass
class StoredFunction:
    library: StoredLibrary
    descriptor: Any
    environment: Any
    signature: Any
    generator: Any  # If it is a generator, this says how callers resume it.

    @classmethod
    def of(cls, result: Any, objects: Objects) -> StoredFunction:
        if result.objectmode or any(result.lifted):
            raise Uncacheable("it runs in object mode")
        returned, generator = result.signature.return_type, None
        if isinstance(returned, types.Generator):
            generator = _bare(result.target_context.get_generator_desc(returned))
        library = StoredLibrary.of(result.library, objects)
        library.start_up = list({*library.start_up, *result.reload_init})
        return cls(library, _bare(result.fndesc), result.environment, result.signature, generator)

    def load(self, objects: Objects) -> Any:
        context = cpu_target.target_context
        library = self.library.load(objects)
        # Numba links a recursive call only to functions that it has compiled, not loaded.
        library.codegen._rtlinker._defined.add(self.descriptor.mangled_name)
        if self.generator is not None:
            context.insert_generator(self.signature.return_type, self.generator, [library])
        return CompileResult(
            **dict.fromkeys(CompileResult._fields)
            | {
                "target_context": context,
                "typing_context": context.typing_context,
                "library": library,
                "environment": self.environment,
                "entry_point": context.get_executable(library, self.descriptor, self.environment),
                "fndesc": self.descriptor,
                "signature": self.signature,
                "objectmode": False,
                "lifted": (),
                "reload_init": self.library.start_up,
                "referenced_envs": tuple(self.library.environments),
            }
        )


class Inspectable(CompileResult):  # type: ignore[misc]
    """A loaded result that compiles after all if the program asks how it was typed."""

    compile_again: Callable[[], Any]

    @property
    def metadata(self) -> Any:
        return self.compile_again().metadata

    @property
    def type_annotation(self) -> Any:
        return self.compile_again().type_annotation
