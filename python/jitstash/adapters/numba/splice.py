"""Moves the code that a callback emitted for a check into the function that is being compiled."""

from __future__ import annotations

from typing import Any

from llvmlite import ir

from .listing import TOKEN, Additions, is_private


class _Reference(ir.Value):  # type: ignore[misc]
    """Names a moved value. The value itself still has the name that its users print."""

    def __init__(self, kind: Any, reference: str) -> None:
        self.type, self._reference = kind, reference

    def get_reference(self) -> str:
        return self._reference

    def __str__(self) -> str:
        return f"{self.type} {self._reference}"


class Splice:
    """llvmlite prints operands by name, so moved objects stay whole and their text is renamed."""

    def __init__(self, additions: Additions, outside: list[tuple[Any, Any]], builder: Any) -> None:
        """`outside` pairs each value that the code may use with the one that takes its place."""
        self._source, self._module = additions.function.module, builder.module
        self._names = {old.get_reference(): new.get_reference() for old, new in outside}
        self._metadata: dict[int, Any] = {}
        for number, node in enumerate(self._source.metadata):
            self._metadata[id(node)] = self._module.add_metadata(self._operands_of(node))
            self._names[f"!{number}"] = self._metadata[id(node)].get_reference()
        for value in list(self._source.global_values):
            if value is not additions.function:
                self._move_global(value)
        self._move_code(additions, builder)

    def value(self, value: Any) -> Any:
        """Return what stands in the compiled function for a value that the callback returned."""
        if value is None:
            return None
        reference = _renamed(value.get_reference(), self._names)
        if isinstance(value, ir.Constant) and reference == value.get_reference():
            return value
        return _Reference(value.type, reference)

    def _operands_of(self, node: Any) -> list[object]:
        return [
            one.string if isinstance(one, ir.MetaDataString) else self._metadata.get(id(one), one)
            for one in node.operands
        ]

    def _move_global(self, value: Any) -> None:
        name, reference = value.name, value.get_reference()
        if name in self._module.globals:
            if not is_private(value):
                return
            name = self._module.get_unique_name("moved")
            self._names[reference] = f'@"{name}"'
        self._module.globals[self._module.scope.register(name)] = value
        if value.name in (pickles := vars(self._source).get("_jitstash_pickles", {})):
            vars(self._module).setdefault("_jitstash_pickles", {})[name] = pickles[value.name]
        if not isinstance(value, ir.Function):
            self._rename_text(value, keep_locals=True)
            return
        prototype: list[str] = []
        value.descr_prototype(prototype)
        if name != value.name:
            value.descr_prototype = lambda text: text.append(
                _renamed("".join(prototype), {reference: self._names[reference]})
            )
        for block in value.blocks:
            for instruction in block.instructions:
                self._rename_text(instruction, keep_locals=True)

    def _move_code(self, additions: Additions, builder: Any) -> None:
        function = builder.function
        for name in additions.local_names():
            self._names[name] = f'%"{function.scope.register("moved", deduplicate=True)}"'
        places = {id(additions.start): builder.block}
        for block, _ in additions.blocks[1:]:
            places[id(block)] = function.append_basic_block("moved")
        for block, _ in additions.blocks:
            self._names[block.get_reference()] = places[id(block)].get_reference()

        entry = function.entry_basic_block
        self._insert(additions.entry, entry, len(entry.instructions) - entry.is_terminated)
        for block, instructions in additions.blocks:
            place = places[id(block)]
            self._insert(instructions, place, len(place.instructions))
            place.terminator = block.terminator
        builder.position_at_end(places[id(additions.end)])

    def _insert(self, instructions: list[Any], block: Any, at: int) -> None:
        block.instructions[at:at] = instructions
        for instruction in instructions:
            instruction.parent = block
            self._rename_text(instruction, keep_locals=False)

    def _rename_text(self, value: Any, *, keep_locals: bool) -> None:
        to_string, names = value._to_string, self._names
        value._clear_string_cache()
        value._to_string = lambda: _renamed(to_string(), names, keep_locals=keep_locals)


def _renamed(text: str, names: dict[str, str], *, keep_locals: bool = False) -> str:
    return TOKEN.sub(
        lambda found: (
            found[0] if keep_locals and found[0][0] == "%" else names.get(found[0], found[0])
        ),
        text,
    )
