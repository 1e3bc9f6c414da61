"""Directory caches, on a made-up tool that nothing but a TOML declaration describes."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from rigs import JITSTASH, PYTHON, files_in

TOOL = """\
    #!/bin/bash
    # Prints each word in capitals, and "compiled" first if it was not in the cache.
    cache=${TOOL_CACHE:-$HOME/.tool}
    for word; do
      file=$cache/${word:0:1}/$word.bin
      if [[ ! -e $file || ${TOOL_OFF:-} ]]; then
        echo compiled
        mkdir -p "${file%/*}" && echo "${word^^}" > "$file.tmp" && mv "$file.tmp" "$file"
      fi
      cat "$file"
    done
"""
DECLARATION = """\
    [framework.tool]
    variable = "TOOL_CACHE"
    files = ["?/*.bin"]
    programs = ["tool"]
    modules = ["toolkit"]
    off = { TOOL_OFF = 1 }
"""


@pytest.fixture
def tool(site):
    program = site.write("tool", TOOL)
    program.chmod(0o755)

    def run(*words, command=(program,), more="", env=None, **options):
        config = site.write("site.toml", DECLARATION + f"    {more}\n")
        return site.run(*command, *words, env={"JITSTASH_CONFIG": config} | (env or {}), **options)

    return run


def staged(site, node):
    return files_in(next(site.root.glob(f"node-{node}/*/v1-*/frameworks/tool")))


def test_a_declared_tool_is_warm_on_another_node(site, tool):
    cold = tool("ab", "cd")
    assert cold.stdout.split() == ["compiled", "AB", "compiled", "CD"]
    assert site.labels() == ["a/ab.bin", "c/cd.bin"]
    warm = tool("ab")
    assert (warm.stdout, warm.stderr) == ("AB\n", "")
    assert (cold.report["compiles"], warm.report["compiles"], len(site.packs())) == (2, 0, 1)
    if not os.statvfs(site.root).f_flag & os.ST_NOATIME:
        assert warm.report["hits"] == 1


def test_what_the_names_leave_out_keeps_entries_apart(site, tool):
    def compiles(flags, *command):
        options = {"more": 'depends_on = ["cpu", "$TOOL_FLAGS"]', "env": {"TOOL_FLAGS": flags}}
        return "compiled" in tool(command=(*command, "./tool", "ab"), node="a", **options).stdout

    assert compiles("-O0", "env", "TOOL_FLAGS=-O3"), "what a wrapper changes is not known"
    assert site.packs() == []
    assert [compiles(flags) for flags in ("-O0", "-O3", "-O0")] == [True, True, False]
    assert compiles("-O0", "env", "TOOL_FLAGS=-O3")


def test_a_library_counts_wherever_the_tool_may_find_it(site, tool):
    more = f'depends_on = ["file:$TOOL_PATH/libtool.so", "file:{site.app}/system/lib*"]'

    def compiles(file, text):
        site.write(file, text)
        return "compiled" in tool("ab", more=more, env={"TOOL_PATH": "one:two"}).stdout

    assert compiles("two/libtool.so", "1")
    assert not compiles("system/other", "1")
    assert compiles("two/libtool.so", "2")
    assert compiles("system/libtool-2.so", "1")
    assert not compiles("two/libother.so", "1")


def test_files_that_end_with_the_run_are_explained(site, tool):
    def explained(**options):
        tool(more='unshared_with = ["TOOL_PLUGIN"]', **options)
        [compiled] = site.json("explain")["compiled"]
        assert (compiled["label"], compiled["reason"], site.packs()) == (
            "a/ab.bin",
            "uncacheable",
            [],
        )
        return compiled["detail"]

    plugged = explained(command=("./tool", "ab"), env={"TOOL_PLUGIN": "x"})
    assert plugged == "its name does not cover TOOL_PLUGIN"
    assert "set JITSTASH_STAGE=tool" in explained(command=("env", "./tool", "ab"))


def test_a_higher_key_version_finds_no_older_file(tool):
    versions = ("", "key_version = 1", "key_version = 2")
    assert ["compiled" in tool("ab", more=line).stdout for line in versions] == [True, False, True]


def test_a_directory_that_was_named_on_another_node_is_not_harvested(site, tool):
    tool(command=("sh", "-c", "TOOL_CACHE=$TOOL_CACHE-of-another-cpu ./tool ab"))
    assert site.packs() == []


def test_a_module_file_makes_python_watch_the_declared_modules(site, tool):
    tool("ab")
    site.write("toolkit.py", "import os; os.system('./tool ab')")
    script = f'eval "$({JITSTASH} env --config site.toml)"; {PYTHON} -c "import toolkit"'
    assert site.call("sh", "-c", script).stdout == "AB\n"


def test_filling_keeps_within_the_nodes_limit(site, tool):
    script = """cd $TOOL_CACHE; mkdir k
                for n in $(seq 40); do head -c 50K /dev/urandom > k/$n.bin; done"""
    tool(command=("sh", "-c", script))
    limited = {"JITSTASH_LOCAL_MAX_SIZE": "500K", "JITSTASH_STAGE": "tool"}
    used = tool(command=("du", "-sb", site.root / "node-b"), node="b", env=limited).stdout
    assert 0 < len(staged(site, "b")) < 10
    assert int(used.split()[0]) < 700 * 1024  # With 4 KiB for each directory.


def test_a_wrapped_tool_is_harvested_always_and_filled_on_request(tool):
    wrapped = ("sh", "-c", "./tool ab")
    tool(command=wrapped)
    assert "compiled" in tool(command=wrapped).stdout
    assert "compiled" in tool("ab", env={"JITSTASH_STAGE": "none"}).stdout
    assert tool(command=wrapped, env={"JITSTASH_STAGE": " Tool, pocl"}).stdout == "AB\n"


def test_a_misspelt_framework_stops_the_run(site):
    result = site.call(JITSTASH, "run", "--stage", "pokl", "--", "echo", "ran", status=125)
    assert result.stdout == ""
    assert 'did you mean "pocl"?' in result.stderr


def test_python_fills_on_import_and_not_before(site, tool):
    tool("ab")
    site.write("toolkit.py", "")
    code = "import os; os.system('./tool ab')"
    assert tool(command=(PYTHON, "-c", "import toolkit;" + code)).stdout == "AB\n"
    tool(command=(PYTHON, "-c", "pass"), node="idle")
    assert staged(site, "idle") == []


def test_only_finished_files_are_harvested(site, tool):
    script = """./tool ab; cd $TOOL_CACHE; echo half > a/x.bin.tmp; : > a/empty.bin; echo > top.bin
                ln -s /etc/passwd a/link.bin; mkfifo a/pipe.bin; echo > a/.hidden.bin"""
    tool(command=("sh", "-c", script))
    assert site.labels() == ["a/ab.bin"]


@pytest.mark.parametrize("damage", [b"", b"A", b"AX\n"])
def test_a_damaged_file_is_replaced_before_the_tool_reads_it(site, tool, damage):
    tool("ab", node="a")
    [file] = staged(site, "a")
    before = file.stat()
    file.write_bytes(damage)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert tool("ab", node="a").stdout == "AB\n"


def test_a_file_that_was_staged_in_is_never_published_as_own(site, tool):
    tool("ab")
    tool("ab", node="b")
    shutil.rmtree(site.tier)
    assert tool(command=("sh", "-c", "./tool ab cd"), node="b").stdout.count("compiled") == 1
    assert site.labels() == ["c/cd.bin"]


def test_files_written_in_place_count_only_after_a_success(site, tool):
    options = {"more": "in_place = true", "node": "a"}
    tool(
        command=("sh", "-c", "./tool ab; printf A > $TOOL_CACHE/a/ab.bin; false"),
        status=1,
        **options,
    )
    tool(command=("true",), **options)
    assert site.packs() == []
    assert tool("ab", **options).stdout == "compiled\nAB\n"
    assert tool("ab", more="in_place = true").stdout == "AB\n"


def test_a_failed_command_keeps_its_finished_files(site, tool):
    tool(command=("sh", "-c", "./tool ab; kill -9 $$"), status=-9)
    assert site.labels() == ["a/ab.bin"]


def test_an_entry_cannot_name_a_file_outside_its_directory(site, tool):
    space = next(iter(tool("ab").report["namespaces"]))
    outside = site.root / "x.bin"
    keys = [str(outside), "../../../../../../x.bin", "./x.bin", "a//x.bin", "a/x.bin\0", "a/x.bin/"]
    code = f"import jitstash\nfor k in {keys}: jitstash.Cache({space!r}).put(k.encode(), b'!')"
    site.python("-c", code)
    assert tool("ab", node="b", more="").stdout == "AB\n"
    assert [file.name for file in staged(site, "b")] == ["ab.bin"]
    assert [*site.root.rglob("x.bin*")] == []


def test_a_directory_of_the_users_is_left_alone_unless_caching_is_off(site, tool):
    own = {"TOOL_CACHE": site.root / "own"}
    tool("ab", env=own)
    assert (site.packs(), len(files_in(site.root / "own"))) == ([], 1)
    off = own | {"JITSTASH_CACHE": "none"}
    assert tool("ab", "ab", env=off, node="a").stdout.count("compiled") == 2
    assert [*site.root.glob("node-a/**/*.bin")] == []


def test_frameworks_get_another_place_if_the_node_directory_is_noexec(site, tool):
    local, other = site.root / "noexec", site.root / "other"
    local.mkdir()
    other.mkdir()
    mount = f'mount -t tmpfs -o noexec tmpfs {local} && exec "$@"'
    within = ("unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh")
    if subprocess.run([*within, "true"], capture_output=True).returncode != 0:
        pytest.skip("cannot mount a noexec file system here")
    config = site.write("site.toml", DECLARATION)
    script = "cd $TOOL_CACHE; mkdir t; cp /bin/true t/t.bin; t/t.bin; pwd"
    env = {"JITSTASH_LOCAL_DIR": local, "TMPDIR": other, "JITSTASH_CONFIG": config}
    result = site.call(*within, JITSTASH, "run", "--", "sh", "-ec", script, env=env)
    assert Path(result.stdout.strip()).is_relative_to(other)
    assert result.stderr == ""
    assert site.labels() == ["t/t.bin"]


@pytest.mark.parametrize(
    ("name", "moves"), [("my scratch", True), ("it's", True), ("pbs.12[3].server", False)]
)
def test_frameworks_get_no_path_that_needs_quotes(site, tool, name, moves):
    local, other = site.root / name, site.root / "other"
    other.mkdir()
    result = tool(
        command=("printenv", "TOOL_CACHE"), env={"JITSTASH_LOCAL_DIR": local, "TMPDIR": other}
    )
    assert Path(result.stdout.strip()).is_relative_to(other if moves else local)


@pytest.mark.root
def test_frameworks_get_no_path_that_another_user_could_redirect(site, tool):
    local, other = site.root / "theirs", site.root / "other"
    local.mkdir()
    other.mkdir()
    os.chown(local, 1002, 1002)
    result = tool(
        command=("printenv", "TOOL_CACHE"), env={"JITSTASH_LOCAL_DIR": local, "TMPDIR": other}
    )
    assert Path(result.stdout.strip()).is_relative_to(other)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("file = ['*']", 'did you mean "files"?'),
        ("files = ['../*']", "must be a path within the directory"),
        ("files = '/etc/*'", "must be a path within the directory"),
        ("files = ['**/*.bin']", "a pattern for each depth"),
        ("depends_on = ['gpu']", "is not cpu, gpu_driver"),
        ("in_place = 'yes'", "true or false"),
        ("off = ['A=1']", "write variables as"),
        ("variable = '$CACHE'", "with no $"),
        ("variable = 'HOME'", "programs keep their HOME"),
        ("files = ['*']", "name the variable"),
    ],
)
def test_a_wrong_declaration_is_named(site, line, message):
    config = site.write("site.toml", f"[framework.x]\n{line}\n")
    result = site.call(JITSTASH, "run", "--config", config, "--", "true", status=125)
    assert message in result.stderr
    assert f"{config}:" in result.stderr


def test_a_cleared_file_leaves_a_warm_node_while_another_job_uses_the_directory(site, tool):
    tool("ab", "cd", node="a")
    env = {"JITSTASH_CONFIG": site.app / "site.toml", "JITSTASH_STAGE": "tool"}
    with site.start(
        JITSTASH, "run", "--", "sh", "-c", "echo; read line", node="a", env=env
    ) as other:
        other.stdout.readline()
        site.call(JITSTASH, "clear", "--framework", "tool", "--label", "a/*")
        assert tool("ab", "cd", node="a").stdout.split() == ["compiled", "AB", "CD"]
        other.communicate("\n")


def test_a_cleared_file_is_neither_harvested_nor_read_unfilled(site, tool):
    tool("ab", node="a")
    env = {"JITSTASH_CONFIG": site.app / "site.toml"}
    killed = ("sh", "-c", "./tool ab; kill -9 $PPID")
    site.call(JITSTASH, "run", "--", *killed, node="b", env=env, status=-9)
    site.call(JITSTASH, "clear", node="a")
    tool(command=["true"], node="b")
    assert site.labels() == []
    assert "compiled" in tool(command=("sh", "-c", "./tool ab"), node="a").stdout


def test_an_old_clearing_spares_what_a_fresh_node_compiles(site, tool):
    site.call(JITSTASH, "clear")
    later = ("sh", "-c", "./tool ab; touch -d '+1 hour' $TOOL_CACHE/a/ab.bin")
    tool(command=later)
    assert site.labels() == ["a/ab.bin"]
