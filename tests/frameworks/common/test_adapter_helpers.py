"""What several adapters share: replacing a framework's functions, and naming the processor."""

import functools
import platform
from types import SimpleNamespace

import pytest
from jitstash.adapters.common import hardware, patching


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


@pytest.fixture
def cpu(tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "_CPUINFO", tmp_path / "cpuinfo")
    return hardware.cpu.__wrapped__


@pytest.mark.parametrize(
    ("lines", "models"),
    [
        ("model\t\t: 85\ncpu MHz\t\t: {}\nflags\t\t: sse2 {}", ("avx2", "avx2 avx512f")),
        ("BogoMIPS\t: {}\nFeatures\t: fp asimd {}\nCPU part\t: 0xd40", ("", "sve")),
        ("BogoMIPS\t: {}\nFeatures\t: fp asimd\nCPU part\t: {}", ("0xd0c", "0xd40")),
        ("cpu\t\t: {1}, altivec supported\nclock\t\t: {0}MHz", ("POWER9", "POWER10")),
    ],
)
def test_processors_differ_by_model_and_not_by_clock(cpu, lines, models):
    def described(clock, model):
        hardware._CPUINFO.write_text(
            f"processor\t: 0\n{lines.format(clock, model)}\n\nprocessor\t: 1\n"
        )
        return cpu()

    assert described(2000, models[0]) == described(3000, models[0]) != described(2000, models[1])


def test_an_unknown_processor_is_like_no_other_nodes(cpu, monkeypatch):
    here = cpu()
    monkeypatch.setattr(platform, "node", lambda: "another")
    assert cpu() != here
