"""A pipeline that runs as each of its users: homes are full, and the install is not theirs."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest
from rigs import JITSTASH, PROJECT, PYTHON

ALICE, BOB = 1001, 1002
CHECK = PROJECT / "python/jitstash/selftest/check_cupy.py"
# A user may read all files, since Python may lie below a closed directory. Modes still bind writes.
AS_USER = """
mount -t tmpfs -o size=4k,nr_inodes=2,uid=$0,mode=700 tmpfs "$HOME"
head -c 4096 /dev/zero > "$HOME/full"
exec setpriv --reuid $0 --regid $0 --clear-groups --inh-caps +dac_read_search \\
    --ambient-caps +dac_read_search "$@"
"""


def check_cupy_for_two_users_and_a_purge(site, **variables):
    """Return the device that the kernels ran on."""
    probe = ("unshare", "--mount", "sh", "-ec", AS_USER, ALICE, "true")
    if site.call(*probe, status=None).returncode != 0:
        pytest.skip("root may not mount or change its user here")
    with tempfile.TemporaryDirectory() as root:
        Path(root).chmod(0o1777)
        tier = Path(root, "tier")

        def job(user, *launcher):
            node = Path(tempfile.mkdtemp(dir=root))
            shutil.chown(node, user)
            settings = {"JITSTASH_PATH": tier, "JITSTASH_LOCAL_DIR": node, "TMPDIR": node}
            settings |= {"JITSTASH_CREATE": "shared", "JITSTASH_TRUST": f"user:{ALICE},user:{BOB}"}
            command = ("sh", "-ec", AS_USER, user, *launcher, PYTHON, CHECK, node / "outcome")
            done = site.call("unshare", "--mount", *command, env=settings | variables, cwd=root)
            assert "jitstash:" not in done.stderr
            return json.loads((node / "outcome").read_text())

        assert "No space left" in job(ALICE)["error"]
        for first, second in ((ALICE, BOB), (BOB, ALICE)):
            cold = job(first, JITSTASH, "run", "--")
            assert cold.get("compiles", 0) > 0, cold
            assert job(second, JITSTASH, "run", "--") == cold | {"compiles": 0}
            shutil.rmtree(tier)
        return cold["device"]
