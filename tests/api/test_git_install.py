"""An install from git, which builds it all again. `make test-git-install` runs this file."""

import shutil
import subprocess

import pytest
from rigs import PROJECT, PYTHON, make_environment
from test_install import check_main_job


def commit_working_tree(site):
    """Return a new repository that holds the files as they are now, committed or not."""
    listing = ("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    names = subprocess.check_output(listing, cwd=PROJECT, text=True).split("\0")[:-1]
    copy = site.root / "repository"
    for name in names:
        if (PROJECT / name).is_symlink() or (PROJECT / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(PROJECT / name, copy / name, follow_symlinks=False)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.org")
    for words in (("init",), ("add", "--force", "."), (*author, "commit", "-m", "Test")):
        site.call("git", *words, cwd=copy)
    return copy


@pytest.mark.large
def test_an_install_from_git_runs_the_main_job_and_finds_its_settings(site, tmp_path, monkeypatch):
    monkeypatch.setenv("SKBUILD_CMAKE_BUILD_TYPE", "None")  # Optimising takes minutes.
    source = f"git+{commit_working_tree(site).as_uri()}"
    install = make_environment(tmp_path / "install", PYTHON, source)
    check_main_job(site, install / "jitstash", PYTHON)

    (install.parent / "etc").mkdir()
    (install.parent / "etc/jitstash.toml").write_text("path = '../site-tier'")
    unset = {"JITSTASH_PATH": "", "JITSTASH_CONFIG": "", "SCRATCH": tmp_path}
    code = "import jitstash; jitstash.Cache('lib').put(b'k', b'v', label='kept')"
    site.call(install / "python", "-c", code, env=unset)
    assert "kept" in site.call(install / "jitstash", "ls", env=unset).stdout
    assert site.labels(install.parent / "site-tier") == ["kept"]
