"""Whatever changes a build's result is a miss. Several cases are from ccache's list of caveats.

Each case is a series of steps. A step changes files or variables, and must then give what the
compiler alone gives, which differs from the step before.
"""

import os
import shutil
import subprocess
import time

import pytest
from build_rigs import archive
from rigs import JITSTASH, PYTHON, programs_of

PROGRAM = programs_of("builds") / "one_command.py"
VALUE = "int value(void) { return N; }\n"
INCLUDING = '#include "n.h"\n' + VALUE
FROM_LIBRARY = "int from_library(void);\nint value(void) { return from_library(); }"


def chosen_by(condition):
    return f"#if {condition}\n#define N 2\n#else\n#define N 1\n#endif\n" + VALUE


def n(number):
    return f"#define N {number}\n"


def script(text):
    return f"#!/bin/sh\n{text}\n"


# The values are the flags, and the steps. A name in capitals is a variable.
SHARED = {
    "header": ("", {"main.c": INCLUDING, "n.h": n(1)}, {"n.h": n(2)}),
    "header of a header": (
        "",
        {"main.c": INCLUDING, "n.h": '#include "a b/#$.h"', "a b/#$.h": n(1)},
        {"a b/#$.h": n(2)},
        {"n.h": '#include "c.h"', "c.h": n(3)},
        {"c.h": n(4)},
    ),
    "system header": ("-isystem a", {"main.c": INCLUDING, "a/n.h": n(1)}, {"a/n.h": n(2)}),
    "header that hides another": (
        "-Ia -Ib -Ic",
        {"main.c": INCLUDING, "b/other.h": "", "c/n.h": n(1)},
        {"b/n.h": n(2)},
        {"a/n.h": n(3)},  # Its directory was missing.
        {"n.h": n(4)},
    ),
    "header beside the one that includes it": (
        "-Ia",
        {"main.c": '#include "b/m.h"\n' + VALUE, "b/m.h": '#include "x/n.h"', "a/x/n.h": n(1)},
        {"b/x/n.h": n(2)},
    ),
    "header that a macro names": (
        "-Ia -Ib",
        {"main.c": "#define Q(x) #x\n#include Q(n.h)\n" + VALUE, "b/n.h": n(1)},
        {"a/n.h": n(2)},
        {"n.h": n(3)},
    ),
    "header that hides the system's": (
        "-Ia",
        {"main.c": "#include <limits.h>\n#define N CHAR_BIT\n" + VALUE},
        {"a/limits.h": "#define CHAR_BIT 2"},
    ),
    "forced header": ("-Ia -include n.h", {"main.c": VALUE, "a/n.h": n(1)}, {"n.h": n(2)}),
    "include_next": (
        "-Ia -Ib -Ic",
        {"main.c": INCLUDING, "a/n.h": "#include_next <n.h>", "c/n.h": n(1)},
        {"b/n.h": n(2)},
    ),
    "__has_include": ("-Ia", {"main.c": chosen_by("__has_include(<m.h>)")}, {"a/m.h": ""}),
    "link to a header": (
        "-isystem {app}/long/path",
        {"main.c": INCLUDING, "1.h": n(1), "2.h": n(2), "long/path/n.h": "-> ../../1.h"},
        {"long/path/n.h": "-> ../../2.h"},
    ),
    "link to a directory": (
        "-isystem {app}/current",
        {"main.c": INCLUDING, "a/n.h": n(1), "b/n.h": n(2), "current": "-> a"},
        {"current": "-> b"},
    ),
    "CPATH": (
        "",
        {"main.c": INCLUDING, "b/n.h": n(1), "c/n.h": n(2), "CPATH": "a:b"},
        {"CPATH": "a:c"},
        {"a/n.h": n(3)},
    ),
    "static library": (
        "-La -Lb -ln",
        {"main.c": FROM_LIBRARY, "b/libn.a": 1},
        {"b/libn.a": 2},
        {"a/libn.a": 3},
    ),
    "LIBRARY_PATH": (
        "-ln",
        {"main.c": FROM_LIBRARY, "a/libn.a": 1, "b/libn.a": 2, "LIBRARY_PATH": "a"},
        {"LIBRARY_PATH": "b"},
    ),
    "library that a script names": (
        "-La -ln",
        {"main.c": FROM_LIBRARY, "a/libn.so": "INPUT(libm2.a)", "a/libm2.a": 1},
        {"a/libm2.a": 2},
    ),
    "specs": (
        "-specs=n.specs",
        {"main.c": VALUE, "n.specs": "*cpp:\n+ -DN=1\n"},
        {"n.specs": "*cpp:\n+ -DN=2\n"},
    ),
    "wrapper": (
        "",
        {"main.c": VALUE, "CC": "./cc", "cc": script('exec gcc -DN=1 "$@"')},
        {"cc": script('exec gcc -DN=$NUMBER "$@"'), "NUMBER": "2"},
        {"NUMBER": "3"},
        {"cc": script('exec gcc $(cat {app}/flags) "$@"'), "flags": "-DN=4"},
        {"flags": "-DN=5"},
        {"cc": script('{app}/inner "$@"'), "inner": script('gcc -DN=6 "$@"')},
        {"inner": script('n=7; if [ -e {app}/eight ]; then n=8; fi; gcc -DN=$n "$@"')},
        {"eight": ""},
    ),
    "compiler that comes first on PATH": (
        "",
        {"main.c": chosen_by("TWO"), "PATH": "{app}/bin:" + os.environ["PATH"]},
        {"bin/gcc": script(f'exec {shutil.which("gcc")} -DTWO "$@"')},
    ),
}
UNSHARED = {
    "the date or the time": ("", {"main.c": "#define N sizeof __TIME__\n" + VALUE}),
    "includes a file": (
        "",
        {"main.c": 'asm(".data\\nn: .inc" "bin \\"n\\"\\n.text");\n' + n(1) + VALUE, "n": "1"},
    ),
    "uses files": ("@flags", {"main.c": VALUE, "flags": "-DN=1"}),
    "precompiled": ("", {"main.c": INCLUDING, "n.h": n(1), "n.h.gch": "none"}),
    "__has_include": (
        "",
        {"main.c": "#define Q(x) #x\n" + chosen_by("__has_include(Q(m.h))")},
    ),
    "id takes part": (
        "",
        {"main.c": VALUE, "CC": "./cc", "cc": script('exec gcc -DN=$(id -u) "$@"')},
    ),
    "grep takes part": (
        "-DN=1",
        {"main.c": VALUE, "CC": "./cc", "cc": script('if grep -q N main.c; then gcc "$@"; fi')},
    ),
    "a variable names a program": (
        "-DN=1",
        {"main.c": VALUE, "CC": "./cc", "cc": script('real=gcc; exec "$real" "$@"')},
    ),
    "no fixed path": (
        "",
        {"main.c": VALUE, "CC": "./cc", "cc": script('gcc "-DN=$(cat n)" "$@"'), "n": "1"},
    ),
    "env takes part": ("", {"main.c": VALUE, "CC": "env gcc -DN=1"}),
    "changed during": (
        "",
        {
            "main.c": INCLUDING,
            "n.h": n(1),
            "CC": "./cc",
            "cc": script(
                'case "$*" in *-shared*-###) ;; -shared*) echo >> n.h;; esac; exec gcc "$@"'
            ),
        },
    ),
}


def apply(site, step, variables):
    for name, content in step.items():
        if name.isupper():
            variables[name] = content.replace("{app}", str(site.app))
        elif isinstance(content, int):
            archive(site, name, content)
        elif content.startswith("-> "):
            site.write(f"{name}.new", "").unlink()
            os.symlink(content[3:], site.app / f"{name}.new")
            os.rename(site.app / f"{name}.new", site.app / name)
        else:
            site.write(name, content.replace("{app}", str(site.app))).chmod(0o755)
            os.utime(site.app / name, (10**9, 10**9))  # No time tells of the change.


def check_series(site, flags, steps, **variables):
    words, values = (PROGRAM, *flags.format(app=site.app).split()), []
    for step in steps:
        apply(site, step, variables)
        values.append(site.call(PYTHON, *words, env=variables).stdout)
        cold, warm = (site.python(*words, env=variables) for _ in range(2))
        assert cold.stdout == warm.stdout == values[-1], step
        assert (cold.report["compiles"], cold.report["warnings"]) == (1, []), step
        assert (warm.report["hits"], warm.report["compiled"]) == (1, []), step
    assert len(set(values)) == len(values), "a step has no effect"


@pytest.mark.parametrize("case", SHARED)
def test_a_change_is_a_miss_and_the_same_state_a_hit(site, case):
    flags, *steps = SHARED[case]
    check_series(site, flags, steps)


@pytest.mark.large
@pytest.mark.skipif(not shutil.which("clang"), reason="Clang is not installed")
@pytest.mark.parametrize("case", [name for name in SHARED if name not in ("specs", "wrapper")][:-1])
def test_the_same_holds_for_clang(site, case):
    flags, *steps = SHARED[case]
    check_series(site, flags, steps, CC="clang")


@pytest.mark.parametrize("reason", UNSHARED)
def test_a_build_with_unknown_inputs_is_not_stored(site, reason):
    flags, step = UNSHARED[reason]
    apply(site, step, variables := {})
    result = site.python(PROGRAM, *flags.split(), env=variables)
    [compiled] = result.report["compiled"]
    assert reason in compiled["uncacheable"]
    assert (site.packs(), result.report["warnings"]) == ([], [])


def test_a_header_that_is_restored_gives_its_own_result_again(site):
    apply(site, {"main.c": INCLUDING, "a/n.h": n(1), "b/n.h": n(2)}, {})
    found = []
    for old, new in [("a", "a"), ("a", "hidden"), ("hidden", "a"), ("a", "hidden")]:
        (site.app / old).rename(site.app / new)
        result = site.python(PROGRAM, "-Ia", "-Ib")
        found.append((int(result.stdout), result.report["compiles"]))
    assert found == [(1, 1), (2, 1), (1, 0), (2, 0)]


def test_an_installed_header_that_keeps_its_size_and_time_is_read_again(site):
    for number in (1, 2):
        apply(site, {"main.c": INCLUDING, "site-packages/lib/n.h": n(number)}, {})
        time.sleep(0.03)
        assert site.python(PROGRAM, f"-I{site.app}/site-packages/lib").stdout == f"{number}\n"
    assert "files of lib" in site.call(JITSTASH, "explain").stdout


@pytest.mark.parametrize(("flag", "compiles"), [("-O2", 0), ("-march=native", 1)])
def test_only_a_native_build_depends_on_the_processor(site, flag, compiles):
    site.write("main.c", n(1) + VALUE)
    other = "import jitstash._core as c, runpy, sys; c.cpu_identity = 'other'; del sys.argv[0]\n"
    site.python(PROGRAM, flag)
    result = site.python("-c", other + "runpy.run_path(sys.argv[0])", PROGRAM, flag)
    assert result.report["compiles"] == compiles
    assert ("other CPU" in site.call(JITSTASH, "explain").stdout) == bool(compiles)


def test_another_python_has_entries_of_its_own(site, find_python):
    site.write("main.c", n(1) + VALUE)
    site.python(PROGRAM)
    assert site.run(find_python("3.13", "3.10"), PROGRAM).report["compiles"] == 1
    assert "other version" in site.call(JITSTASH, "explain").stdout


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
def test_a_hit_starts_no_process(site):
    site.write("main.c", "#include <stdio.h>\n" + n(1) + VALUE)
    site.python(PROGRAM)
    site.run("strace", "-fqqo", "calls", "-e", "trace=execve", PYTHON, PROGRAM)
    assert (site.app / "calls").read_text().count("execve(") == 1


DATA = {
    "few numbers": ("int table[] = {1, 2, 3};", ""),
    "numbers": (f"int table[] = {{{', '.join(map(str, range(5000)))}}};", ""),
    "characters": ("char table[] = {" + "'A', 'C', " * 2500 + "};", ""),
    "raw text": ('char* text = R"x(' + "ACGT\n" * 2000 + ')x";', ""),
    "continued text": ('char* text = "' + "ACGT\\\n" * 2000 + '";', ""),
    "linked file": ("", "-Wl,-z,noexecstack,-b,binary,data,-b,default"),
}


@pytest.mark.parametrize("kind", DATA)
def test_data_stays_out_of_a_shared_tier(site, kind):
    subprocess.run([JITSTASH, "init", site.tier, "--shared"], env=site.environment(), check=True)
    text, flags = DATA[kind]
    apply(site, {"main.c": INCLUDING, "n.h": n(1) + text, "data": "A" * 5000}, {})
    assert site.python(PROGRAM, *flags.split()).report["uncacheable"] == 0
    assert bool(site.packs()) == (kind == "few numbers")


def test_a_project_that_is_its_own_environment_keeps_its_data_too(site):
    subprocess.run([JITSTASH, "init", site.tier, "--shared"], env=site.environment(), check=True)
    site.call(PYTHON, "-m", "venv", "--without-pip", ".")
    apply(site, {"main.c": INCLUDING, "include/n.h": n(1) + DATA["numbers"][0]}, {})
    result = site.run(site.app / "bin/python", PROGRAM, f"-I{site.app}/include")
    assert (result.report["compiles"], result.report["uncacheable"], site.packs()) == (1, 0, [])
