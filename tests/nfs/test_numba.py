"""Numba on Linux's NFS server, with its own cache and with jitstash."""

import json

from rigs import PROJECT, PYTHON

APP = PROJECT / "tests/frameworks/numba/programs/numba_app.py"
ADDING = "import numba\n@numba.njit(cache=True)\ndef f(x): return x + {}\nprint(f(0))"


def test_a_warm_start_costs_a_fraction_of_the_requests_of_numbas_cache(nfs):
    def start(node, stock):
        if stock:
            return nfs.start(node, PYTHON, APP, NUMBA_CACHE_DIR=f"{nfs.tier}-numba")
        return nfs.start_job(node, APP)

    def counted(node, stock):
        nfs.mount(nfs.version)
        before, _ = nfs.requests()
        done = start(node, stock).result(600)
        assert (done.returncode, done.stderr) == (0, ""), done
        return json.loads(done.stdout), nfs.requests()[0] - before

    assert json.loads(start(1, stock=True).result(600).stdout)["compiles"] == 20
    first, cold = counted(0, stock=False)
    (ours, warm), (theirs, stock) = counted(1, stock=False), counted(0, stock=True)
    print(f"requests: jitstash cold {cold}, warm {warm}; Numba's own cache warm {stock}")
    assert (first["compiles"], ours["compiles"], ours) == (20, 0, theirs)
    assert 0 < 3 * warm < stock


def test_one_quota_error_makes_numbas_cache_give_a_wrong_result_and_not_jitstash(nfs):
    user, script = 1200 + len(nfs.version), "/run/local/adding.py"

    def edit(number):
        for node in nfs.nodes:
            node.shell(f"echo '{ADDING.format(number)}' > {script}")

    def outputs():
        stock = nfs.start(0, PYTHON, script, user=user, NUMBA_CACHE_DIR=f"{nfs.tier}-numba")
        ours = nfs.start_job(1, script, user=user + 100)
        return [job.result(600).stdout.strip() for job in (stock, ours)]

    def set_quotas(kib):
        nfs.server.shell(f"""
            for u in {user} {user + 100}; do
              used=$(repquota -n /dev/vda | sed -n "s/^#$u *[-+]* *\\([0-9]*\\).*/\\1/p")
              setquota -u $u 0 $(({kib} ? used + {kib} : 0)) 0 0 /dev/vda
            done""")

    edit(1)
    assert outputs() == ["1", "1"]
    edit(2)
    set_quotas(4)  # This leaves room for Numba's new index, but not for the code that it names.
    assert outputs() == ["", "2"]
    set_quotas(0)
    assert outputs() == ["1", "2"]
