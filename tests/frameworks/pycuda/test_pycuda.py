"""PyCUDA with a real nvcc, without a GPU."""

from kernel_rigs import printed, with_pycuda
from rigs import programs_of


def test_pycuda_is_warm_on_a_second_node(site):
    variables, program = with_pycuda(site), programs_of("pycuda") / "pycuda_compile.py"
    compiles, cubin = printed(site.python(program, env=variables))
    assert compiles == 1
    assert printed(site.python(program, env=variables)) == [0, cubin]
    assert printed(site.python(program, env=variables | {"JITSTASH_CACHE": "none"}))[0] == 1
    off = site.python(program, env=variables | {"PYCUDA_DISABLE_CACHE": 1})
    assert [one["uncacheable"] for one in off.report["compiled"]] == [
        "its framework's cache is off"
    ]
