"""The search for a kernel's headers, against a real preprocessor."""

import os
import random
import shutil
import subprocess

import pytest
from jitstash.adapters.common import files
from jitstash.adapters.common import headers as search
from jitstash.adapters.common.headers import find_headers


@pytest.fixture(autouse=True)
def in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    search._read_once.cache_clear()  # Paths here are relative.
    search._is_only_bundled.cache_clear()


def write(path, text=""):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "w") as file:
        file.write(text)


def find(source, *options, **more):
    return find_headers(source.encode(), options, lambda place: place.startswith("kit"), **more)


def paths(headers):
    return {os.path.relpath(os.path.realpath(path)) for path in headers.digests}


SPELLINGS = [
    "#include <{}>",
    '#include "{}"',
    '  #\tinclude"{}" // a comment',
    '/* two\nlines */ # /* a */ include /* b */ "{}"',
    '#inc\\\nlude \\\n  "{}"',
    '%:include "{}"',
    '#if 1\r\n#include "{}"\r\n#endif',
]


@pytest.mark.skipif(not shutil.which("cpp"), reason="there is no preprocessor")
@pytest.mark.parametrize("seed", range(20))
def test_it_finds_all_that_the_preprocessor_reads(seed):
    chance = random.Random(seed)
    names = ["a.h", "b.h", "sub/c.h", "sub/d.h", "e.h", "../two/f.h"]

    def includes():
        chosen = chance.sample(names, 2)
        return "".join(chance.choice(SPELLINGS).format(name) + "\n" for name in chosen)

    for number, name in enumerate(names):
        for copy, directory in enumerate(["two", *chance.sample(["one", "one/sub"], 1)]):
            if copy == 0 or ".." not in name:
                guard = f"GUARD_{number}_{copy}"
                write(
                    f"{directory}/{name}", f"#ifndef {guard}\n#define {guard}\n{includes()}#endif"
                )
    source, options = includes(), ["-Ione", "-I", "two"]
    command = ["cpp", "-nostdinc", "-M", "-MT", "x", *options, "-"]
    listed = subprocess.run(command, input=source, text=True, capture_output=True, check=True)
    read = {os.path.relpath(word) for word in listed.stdout.split() if word.endswith(".h")}
    found = find(source, *options)
    assert found.problem == ""
    assert len(read) >= 2
    assert read <= paths(found)


@pytest.mark.parametrize(
    "options",
    [
        ["-Ia b"],
        ["-I", "a b"],
        ["-I=a b"],
        ["--include-path=a b"],
        ["-isystem", "a b"],
        ["-Ix,a b"],
        ['-DX=1 -I "a b" -cl-mad-enable'],
        ["-Xcompiler", '-O2,-I"a b"'],
        ["-Xcompiler", "'-Ia b'"],
    ],
)
def test_each_way_to_name_a_directory_counts(options):
    write("a b/x.h")
    assert paths(find("#include <x.h>", *options)) == {"a b/x.h"}


@pytest.mark.parametrize("form", ["-DX=1 -I {} -w", "-I{} -w", "-w --include-path={}"])
@pytest.mark.parametrize("directory", ["n=64", "n=64,m=2"])
def test_a_directory_within_a_line_of_options_may_be_named_for_its_parameters(form, directory):
    write(f"{directory}/x.h")
    assert paths(find("#include <x.h>", form.format(directory))) == {f"{directory}/x.h"}


@pytest.mark.parametrize("options", [["--pre-include=x.h"], ["-include", "x.h"], ["-include x.h"]])
def test_an_option_may_force_a_header_in(options):
    write("x.h")
    assert paths(find("", *options)) == {"x.h"}


def test_a_header_that_appears_changes_the_stamp():
    source = "#if __has_include(<x.h>)\n#endif"
    assert find(source, "-Iown").stamp() == ""
    write("own/x.h")
    assert find(source, "-Iown").stamp() != ""


@pytest.mark.parametrize(
    ("source", "option", "complete"),
    [
        ("#include NAME", "", False),
        ("#include <computed.h>", "-Iown", False),
        ("#include <computed.h>", "-Ikit", False),
        ("#include <thrust/computed.h>", "-Ikit", True),
        ("", "-Xcompiler -I$PROJECT/include", False),
        ("", "-rdc=true -lcudadevrt", True),
        ("// include the rest\n// #include NAME", "", True),
        ("", "--options-file=more", False),
        ("", "libdevice.a", False),
        ("", "-lineinfo", True),
        ("", "--sysroot=/opt/other", False),
        ("??=include NAME", "", False),
        ("char built[] = __TIME__;", "", False),
        ("", "-DBUILT=__DATE__", False),
        ('asm(".incbin \\"table\\"");', "", False),
    ],
)
def test_what_cannot_be_followed_is_known(source, option, complete):
    write("own/computed.h", "#include NAME")
    write("kit/computed.h", "#include NAME")
    write("kit/thrust/computed.h", "#include NAME")
    assert (find(source, option).problem == "") == complete


@pytest.mark.parametrize(
    ("source", "option"),
    [
        ('#define NAME "x.h"', ""),
        ("", "-DNAME=<x.h>"),
        ("", '-DNAME=\\"x.h\\"'),
        ("", "-DNAME=x.h"),
    ],
)
def test_a_header_counts_where_a_toolkit_includes_the_user_s_macro(source, option):
    write("kit/computed.h", "#include NAME")
    write("own/x.h")
    assert find(f"{source}\n#include <computed.h>", "-Ikit", "-Iown", option).own == ["own/x.h"]


def test_a_user_s_header_counts_where_only_the_framework_s_includes_it():
    write("kit-covered/array.h", "#include <stdint.h>")
    write("own/stdint.h")
    assert find("#include <array.h>", "-Ikit-covered", covered="kit-covered").stamp() == ""
    found = find("#include <array.h>", "-Iown", "-Ikit-covered", covered="kit-covered")
    assert paths(found) == {"own/stdint.h"}


def test_a_header_with_an_absolute_name_is_read_afresh(tmp_path):
    write("kit/other.h")
    stamps = set()
    for text in ("1", "2"):
        write("x.h", text)
        stamps.add(find(f'#include "{tmp_path}/x.h"', "-Ikit").stamp())
    assert len(stamps) == 2


@pytest.mark.parametrize("settled", [False, True])
def test_a_header_among_a_toolkit_s_may_appear_and_change(monkeypatch, settled):
    if settled:
        monkeypatch.setattr(files, "_SETTLING_SECONDS", -60)
    write("kit/outer.h", "#include <x.h>")
    stamps = {find("#include <outer.h>", "-Ikit").stamp()}
    for text in ("1", "22") if settled else ("1", "2"):
        write("kit/x.h", text)
        stamps.add(find("#include <outer.h>", "-Ikit").stamp())
    assert len(stamps) == 3


def test_a_toolkit_is_read_once_and_not_asked_for_the_framework_s_headers(monkeypatch):
    monkeypatch.setattr(files, "_SETTLING_SECONDS", -60)
    write("kit-covered/bundled.h")
    write("kit/library.h")
    source, options = "#include <bundled.h>\n#include <library.h>", ("-Ikit-covered", "-Ikit")
    first = find(source, *options, covered="kit-covered")
    asked, stat = [], os.stat
    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", lambda path: asked.append(path) or stat(path))
        assert find(source, *options, covered="kit-covered") == first
    assert [path for path in asked if path.startswith("kit") and "/" in path] == ["kit/library.h"]


def test_the_working_directory_may_be_gone(tmp_path, monkeypatch):
    write("own/x.h")
    os.mkdir("purged")
    monkeypatch.chdir("purged")
    os.rmdir(tmp_path / "purged")
    assert find('#include "./x.h"', f"-I{tmp_path}/own").own == [f"{tmp_path}/own/x.h"]
