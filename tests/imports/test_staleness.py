"""After any change to the environment, an import gives what it gives without jitstash."""

import os
import py_compile
import shutil
import zipfile

import pytest
from import_rigs import ON, install
from rigs import JITSTASH, PYTHON, make_environment

SHOW = "import lib.part as part; print(part.VALUE)"
FILES = {"lib/__init__.py": "", "lib/part.py": "VALUE = 1"}
ONE_STEP = {"SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0}


def edit_in_place(path, text):
    before = path.stat()
    path.write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


def edit(root):
    (root / "lib/part.py").write_text("VALUE = 22")


def edit_unseen_and_delete_bytecode(root):
    edit_in_place(root / "lib/part.py", "VALUE = 2")
    shutil.rmtree(root / "lib/__pycache__", ignore_errors=True)


def edit_unseen_and_compile(root):
    edit_in_place(root / "lib/part.py", "VALUE = 2")
    py_compile.compile(root / "lib/part.py")


def shadow_with_a_package(root):
    install(root, {"lib/part/__init__.py": "VALUE = 3"}, compiled=False)


def hide_init_with_a_library(root):
    (root / "lib/__init__.so").write_text("This is too short to load.")


def swap_the_package(root):
    install(root / "new", FILES | {"lib/part.py": "VALUE = 4"})
    (root / "lib").rename(root / "old")
    (root / "new/lib").rename(root / "lib")


def remove(root):
    (root / "lib/part.py").unlink()


@pytest.mark.parametrize("compiled", [True, False], ids=["pyc", "no pyc"])
@pytest.mark.parametrize(
    "change",
    [
        edit,
        edit_unseen_and_delete_bytecode,
        edit_unseen_and_compile,
        shadow_with_a_package,
        hide_init_with_a_library,
        swap_the_package,
        remove,
    ],
)
def test_a_change_shows_in_the_same_step_and_on_a_fresh_node(packages, change, compiled):
    packages.install(FILES, compiled=compiled)
    assert packages.warm("-c", SHOW, env=ONE_STEP).stdout == "1\n"
    assert packages.run("-c", SHOW, env=ONE_STEP, node="a").served
    change(packages.path)
    stock = packages.stock("-c", SHOW, status=None)
    assert stock.stdout != "1\n"
    for node in ("a", None):
        ours = packages.run("-c", SHOW, env=ONE_STEP, node=node, status=stock.returncode)
        assert (ours.stdout, ours.stderr) == (stock.stdout, stock.stderr)


def test_a_pyc_that_python_wrongly_accepts_is_served_only_while_it_exists(packages):
    packages.install(FILES)
    edit_in_place(packages.path / "lib/part.py", "VALUE = 2")
    assert packages.warm("-c", SHOW).stdout == "1\n"
    next(packages.path.glob("lib/__pycache__/part.*")).unlink()
    assert packages.warm("-c", SHOW).stdout == "2\n"


@pytest.mark.parametrize("compiled", [True, False], ids=["pyc", "no pyc"])
def test_each_optimization_and_each_python_gets_its_own_code(packages, find_python, compiled):
    source = '"""Text."""\nimport sys\nVALUE = __debug__, __doc__, sys.version_info[:2]'
    packages.install(FILES | {"lib/part.py": source}, compiled=False)
    env = {"PYTHONDONTWRITEBYTECODE": "" if compiled else "1"}
    pythons = (find_python("3.10"), find_python("3.14", "3.13"))
    printed = {
        packages.warm(*flags, "-c", SHOW, python=python, env=env).stdout
        for python in pythons
        for flags in ([], ["-O"], ["-OO"])
    }
    assert len(printed) == 6


def wheel_of(directory, version):
    path = directory / f"lib-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, text in {
            "lib/__init__.py": "",
            "lib/part.py": f"VALUE = {version}",
            f"lib-{version}.dist-info/METADATA": f"Name: lib\nVersion: {version}",
            f"lib-{version}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true",
            f"lib-{version}.dist-info/RECORD": "",
        }.items():
            wheel.writestr(name, text)
    return path


def test_pip_and_pth_files_take_effect(packages):
    site = packages.site
    python = make_environment(site.root / "venv", PYTHON, wheel_of(site.root, 1)) / "python"
    [packages.path] = site.root.glob("venv/lib/*/site-packages")
    pip = (PYTHON, "-m", "pip", "--python", python, "--no-cache-dir", "-q")
    show = SHOW + "; import importlib.metadata as m; print(m.version('lib'))"
    options = {"python": python, "env": {"PYTHONPATH": ""}}
    assert packages.warm("-c", show, **options).stdout == "1\n1\n"
    elsewhere = {"HOME": site.app}  # pip asks rustc for its version, which may write there.
    site.call(*pip, "install", "--no-index", wheel_of(site.root, 2), env=elsewhere)
    assert packages.warm("-c", show, **options).stdout == "2\n2\n"

    install(packages.path / "first", FILES | {"lib/part.py": "VALUE = 3"})
    line = f"import sys; sys.path.insert(0, {str(packages.path / 'first')!r})"
    (packages.path / "first.pth").write_text(line)
    assert packages.warm("-c", show, **options).stdout == "3\n2\n"
    (packages.path / "first.pth").unlink()
    site.call(*pip, "uninstall", "-y", "lib", env=elsewhere)
    assert "No module named 'lib'" in packages.run("-c", show, status=1, **options).stderr


@pytest.mark.parametrize("compiled", [True, False], ids=["pyc", "no pyc"])
def test_a_program_sees_what_it_writes(packages, compiled):
    program = """
import importlib, pathlib, sys, time, lib.part
here = pathlib.Path(lib.__file__).parent
def write(name, text):
    (here / name).write_text(text)
    time.sleep(0.03)
print(lib.part.VALUE)
if sys.argv[1:]:
    write("new.py", "VALUE = 5")
    write("later.py", "VALUE = 66")
    import lib.new, lib.later
    write("part.py", "VALUE = 777")
    write("newer.py", "VALUE = 8")
    importlib.invalidate_caches()
    import lib.newer
    print(lib.new.VALUE, lib.later.VALUE, importlib.reload(lib.part).VALUE, lib.newer.VALUE)
else:
    import lib.later
"""
    packages.install(FILES | {"lib/later.py": "VALUE = 6"}, compiled=compiled)
    assert len(packages.warm("-c", program).served) == 3
    assert packages.run("-c", program, "write").stdout == "1\n5 66 777 8\n"


def test_the_working_directory_and_editable_installs_are_left_to_python(packages):
    site = packages.site
    install(site.app, {"here.py": ""})
    install(site.root / "checkout", {"edited.py": "", "edited.egg-info/PKG-INFO": ""})
    install(site.root / "target", {"installed.py": "", "installed-1.dist-info/METADATA": ""})
    env = ON | {"PYTHONPATH": f"{site.root / 'checkout'}:{site.root / 'target'}"}
    site.call(JITSTASH, "run", PYTHON, "-c", "import here, edited, installed", env=env)
    [label] = [label for label in site.labels() if label.startswith(str(site.root))]
    assert "/target/__pycache__/installed." in label
