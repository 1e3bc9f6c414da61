"""How imports are turned on, what they compile, and how reports show them."""

import os

import pytest
from import_rigs import ON, settle
from rigs import CLIENT, JITSTASH, PYTHON, files_in

MANY = {f"lib/m{number}.py": f"X = {number}" for number in range(200)} | {"lib/__init__.py": ""}
IMPORT_MANY = "import importlib; [importlib.import_module(f'lib.m{n}') for n in range(200)]"
IS_PATCHED = (
    "import importlib.machinery as m; print(hasattr(m.FileFinder.find_spec, '__wrapped__'))"
)


@pytest.mark.parametrize(
    "env",
    [{}, {"JITSTASH_IMPORTS": "off"}, {"JITSTASH_IMPORTS": "0"}, ON | {"JITSTASH_CACHE": "none"}],
)
def test_unless_it_is_on_nothing_is_patched_and_no_tier_is_touched(site, env):
    assert site.python("-c", IS_PATCHED, env=env).stdout == "False\n"
    assert not site.tier.exists()


@pytest.mark.parametrize("value", ['"on"', "true", '" ON "', "1"])
@pytest.mark.parametrize("start", ["{} run --", 'eval "$({} env)";'])
def test_the_settings_file_turns_it_on_and_a_variable_turns_it_off(site, start, value):
    config = {"JITSTASH_CONFIG": site.write("site.toml", f"imports = {value}")}
    script = f'{start.format(JITSTASH)} sh -c \'"$@"; JITSTASH_IMPORTS=off "$@"\' - "$@"'
    done = site.call("sh", "-c", script, "-", PYTHON, "-c", IS_PATCHED, env=config)
    assert done.stdout == "True\nFalse\n"


def test_a_wrong_value_names_the_choices(site):
    done = site.call(JITSTASH, "run", "--imports", "fast", "true", status=125)
    assert "--imports" in done.stderr and "neither on nor off" in done.stderr


def test_enable_turns_it_on_and_off(packages):
    packages.install({"one.py": "", "two.py": ""})
    program = (
        "import jitstash; jitstash.enable(imports=True); import one\n"
        "jitstash.enable(imports='off'); import two; print(jitstash.stats()['hits'])"
    )
    assert [packages.stock("-c", program).stdout for _ in range(2)] == ["0\n", "1\n"]
    assert [os.path.basename(label)[:3] for label in packages.site.labels()] == ["one"]


def test_sources_without_bytecode_compile_once_on_the_node_and_never_on_the_next(packages):
    packages.install(MANY, compiled=False)
    ranks = f'for rank in 1 2 3 4; do {PYTHON} -c "$0" & done; wait'
    cold = packages.run("-c", ranks, IMPORT_MANY, python="sh")
    assert cold.compiled == sorted(MANY)
    warm = packages.run("-c", IMPORT_MANY, env={"JITSTASH_ON_MISS": "fail"})
    assert (warm.compiled, warm.served) == ([], sorted(MANY))
    packages.install({"lib/m7.py": "X = 0"}, compiled=False)
    packages.run("-c", IMPORT_MANY, env={"JITSTASH_ON_MISS": "fail"}, status=123)
    assert "source changed" in packages.site.call(JITSTASH, "explain").stdout
    assert not [*packages.path.rglob("*.pyc")]


@pytest.mark.parametrize("flags", [[], ["-W", "always"], ["-W", "error"]])
def test_a_source_that_the_compiler_warns_of_warns_each_time(packages, flags):
    packages.install({"quiet.py": "", "loud.py": r"X = '\d' is 1"}, compiled=False)
    program = "import quiet, loud"
    packages.run("-W", "ignore", "-c", program)
    assert "loud.py" in packages.warm(*flags, "-c", program, status=None).stderr


def test_code_without_columns_is_kept_apart(packages, find_python):
    packages.install({"lib.py": "def f(x): return x"}, compiled=False)
    show = ("-c", "import lib; print([*lib.f.__code__.co_positions()])")
    python = find_python("3.14", "3.13")
    ways = [([], {}), (["-X", "no_debug_ranges"], {}), ([], {"PYTHONNODEBUGRANGES": 1})]
    printed = [packages.warm(*flags, *show, env=env, python=python).stdout for flags, env in ways]
    assert printed[0] != printed[1] == printed[2]


@pytest.mark.parametrize("compiled", [True, False], ids=["pyc", "no pyc"])
def test_all_modules_of_a_process_count_as_one_lookup_in_one_row(packages, compiled):
    packages.install(MANY, compiled=compiled)
    cold, warm = (packages.run("-c", IMPORT_MANY + CLIENT, "kernel") for _ in range(2))
    assert (cold.report["compiles"], warm.report["hits"]) == (1 if compiled else 2, 2)
    entries = packages.site.json("ls")["tiers"][0]["entries"]
    stats = packages.site.json("stats")
    assert sorted(stats["frameworks"]) == ["imports", "lib"]
    saved = sum(one["compile_seconds"] for one in entries if one["label"] != "kernel")
    assert stats["frameworks"]["imports"]["hits"] == 1
    assert stats["frameworks"]["imports"]["seconds_saved"] == pytest.approx(saved)
    assert stats["tiers"][str(packages.site.tier)]["entries_used"] == len(entries) > 200

    packages.site.call(JITSTASH, "clear", "--framework", "imports")
    assert packages.site.labels() == ["kernel"]


@pytest.mark.parametrize("place", ["tier", "node-a"])
def test_damage_costs_only_plain_imports(packages, place):
    packages.install(MANY)
    step = {"SLURM_JOB_ID": 1, "SLURM_STEP_ID": 0}
    show = (
        "-c",
        IMPORT_MANY + "; import lib; print(sum(vars(lib)[f'm{n}'].X for n in range(200)))",
    )
    packages.run(*show, node="a", env=step)
    for file in files_in(packages.site.root / place):
        file.write_bytes(file.read_bytes().replace(b"m1", b"m2").replace(b"\xe9", b"\xe8"))
    settle()
    result = packages.run(*show, node="a" if place == "node-a" else None, env=step)
    assert result.stdout == "19900\n"
    # The node replaces a damaged copy from the tier.
    assert (len(result.served) < len(MANY)) == (place == "tier")
