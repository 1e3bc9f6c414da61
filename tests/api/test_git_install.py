"""An install from git, which builds it all again. `make test-git-install` runs this file."""

import pytest
from rigs import PROJECT, PYTHON, make_environment
from test_install import check_main_job


@pytest.mark.large
def test_an_install_from_git_runs_the_main_job_and_finds_its_settings(site, tmp_path, monkeypatch):
    monkeypatch.setenv("SKBUILD_CMAKE_BUILD_TYPE", "None")  # Optimising takes minutes.
    install = make_environment(tmp_path / "install", PYTHON, f"git+{PROJECT.as_uri()}")
    check_main_job(site, install / "jitstash", PYTHON)

    (install.parent / "etc").mkdir()
    (install.parent / "etc/jitstash.toml").write_text("path = '../site-tier'")
    unset = {"JITSTASH_PATH": "", "JITSTASH_CONFIG": "", "SCRATCH": tmp_path}
    code = "import jitstash; jitstash.Cache('lib').put(b'k', b'v', label='kept')"
    site.call(install / "python", "-c", code, env=unset)
    assert "kept" in site.call(install / "jitstash", "ls", env=unset).stdout
    assert site.labels(install.parent / "site-tier") == ["kept"]
