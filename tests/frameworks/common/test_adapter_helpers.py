"""How adapters are found, and how they replace a framework's functions."""

import functools
import pkgutil
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from jitstash import _attach, adapters
from jitstash.adapters.common import patching
from rigs import DECLARATIONS


@pytest.mark.parametrize(
    ("stock", "ours", "fits"),
    [
        (lambda a, b=1: 0, lambda a, b=1: 0, True),
        (lambda a, b, *, c=1: 0, lambda a, *more, **named: 0, True),
        (lambda a, b: 0, lambda a: 0, False),
        (lambda a, b=1: 0, lambda a: 0, False),
        (lambda a, **named: 0, lambda a: 0, False),
        (lambda a, b: 0, lambda a, *more: 0, False),
        (lambda a: 0, lambda a, b: 0, False),
        (lambda a: 0, lambda a, b, *more, **named: 0, False),
        (lambda b: 0, lambda a: 0, False),
        (lambda *, a: 0, lambda a: 0, False),
        (lambda a=1: 0, lambda a: 0, False),
        (lambda a=1: 0, lambda a=2: 0, False),
    ],
)
def test_all_are_replaced_or_none(stock, ours, fits):
    owner = SimpleNamespace(first=lambda: 0, second=stock)
    before = vars(owner).copy()
    after = {"first": lambda: 1, "second": staticmethod(functools.wraps(stock)(ours))}
    patches = [(owner, name, function) for name, function in after.items()]
    if fits:
        patching.replace(*patches)
    else:
        with pytest.raises(TypeError, match="second has other parameters"):
            patching.replace(*patches)
    assert vars(owner) == (after if fits else before)


@pytest.mark.parametrize(
    ("expected", "fits"),
    [
        ("a b", True),
        ("a ...", True),
        ("a b ...", True),
        ("a", False),
        ("b ...", False),
        ("a b c ...", False),
    ],
)
def test_parameters_must_be_those_that_are_expected(expected, fits):
    owner = SimpleNamespace(function=lambda a, b: 0)
    if fits:
        assert patching.expect(owner, "function", expected) is owner.function
    else:
        with pytest.raises(TypeError, match="function takes"):
            patching.expect(owner, "function", expected)


def test_the_declarations_name_each_adapter_and_the_hook_waits_for_it():
    declared = {*re.findall(r'^adapter = "(.*)"', DECLARATIONS.lower(), re.MULTILINE)}
    present = {module.name for module in pkgutil.iter_modules(adapters.__path__)}
    assert declared == present - {"common", "builds"}
    hook = Path(_attach.HOOK_DIRECTORY, "sitecustomize.py").read_text()
    assert declared <= {*re.search(r'_frameworks = "(.*)"', hook)[1].lower().split()}
