"""The real CuPy and NVRTC, without a GPU. tests/gpu has the rest."""

import shutil

import pytest
from full_home import check_cupy_for_two_users_and_a_purge
from kernel_rigs import needs, printed, python_together, with_nvrtc
from rigs import programs_of

pytestmark = needs("cupy")

PROGRAM = programs_of("cupy") / "cupy_compile.py"
KERNEL = 'extern "C" __global__ void NAME(float* x) { x[threadIdx.x] *= 2; }\n'
ALL = ["installed", "cupy-14.1.0", "cupy-14.0.1", "cupy-13.6.0"]


def variables(version="installed", **more):
    return with_nvrtc(version) | more


def compile_on(site, *options, version="installed", node=None, **more):
    result = site.python(PROGRAM, "k.cu", *options, node=node, env=variables(version, **more))
    assert result.stderr == ""
    assert not (site.home / ".cupy").exists()
    return printed(result)


@pytest.fixture(autouse=True)
def plain_kernel(site):
    site.write("k.cu", KERNEL.replace("NAME", "first"))


@pytest.mark.parametrize("version", ALL)
def test_a_cubin_goes_into_the_tier_and_back_until_its_header_changes(site, version):
    site.write("k.cu", '#include "outer.h"\n' + KERNEL)
    site.write("include/outer.h", "#include <inner.h>\n")
    site.write("include/inner.h", "#define NAME first\n")
    cold = compile_on(site, "-Iinclude", version=version)
    assert (cold["compiles"], cold["kernels"]) == (1, ["first"])
    assert compile_on(site, "-Iinclude", version=version, node="a") == cold | {"compiles": 0}

    site.write("include/inner.h", "#define NAME second\n")
    edited = compile_on(site, "-Iinclude", version=version, node="a")
    assert (edited["compiles"], edited["kernels"]) == (1, ["second"])


@pytest.mark.parametrize("version", ALL)
def test_kernels_are_shared_though_the_site_keeps_cupys_cache_in_memory(site, version):
    runs = [compile_on(site, version=version, CUPY_CACHE_IN_MEMORY=1) for _ in range(2)]
    assert [run["compiles"] for run in runs] == [1, 0]


def test_a_cache_in_memory_still_needs_no_temporary_directory(site):
    no_directory = "import runpy, sys, tempfile; tempfile.tempdir = '/absent'; del sys.argv[0]\n"
    code = no_directory + "runpy.run_path(sys.argv[0])"
    done = site.python("-c", code, PROGRAM, "k.cu", env=variables(CUPY_CACHE_IN_MEMORY=1))
    assert printed(done)["kernels"] == ["first"]


@pytest.mark.parametrize("version", ALL)
def test_a_header_that_a_macro_names_means_a_compile_every_time(site, version):
    site.write("k.cu", "#include HEADER\n" + KERNEL)
    options = ("-Iinclude", "-DHEADER=<name.h>")
    for name in ("first", "second"):
        site.write("include/name.h", f"#define NAME {name}\n")
        found = compile_on(site, *options, version=version, node="a", TIMES=2)
        assert (found["compiles"], found["kernels"]) == (2, [name])
    compiled = site.json("explain", node="a")["compiled"][0]
    assert (compiled["reason"], compiled["detail"]) == ("uncacheable", "a macro names a header")
    assert site.packs() == []


@pytest.mark.parametrize("version", ALL)
def test_none_turns_the_cache_off(site, version):
    assert compile_on(site, version=version, TIMES=2, JITSTASH_CACHE="none")["compiles"] == 2
    assert not site.tier.exists()


@pytest.mark.parametrize("version", ALL)
def test_one_rank_of_a_node_compiles(site, version):
    ranks = python_together(site, 3, PROGRAM, "k.cu", env=variables(version, COMPILE_SECONDS=1))
    assert sorted(rank["compiles"] for rank in ranks) == [0, 0, 1]
    assert len({rank["cubin"] for rank in ranks}) == 1
    assert site.labels() == ["first"]


def test_another_gpu_gets_its_own_cubin_and_template_names_come_back(site):
    site.write("k.cu", "template <class T> __global__ void scale(T* x) { x[0] *= 2; }")
    cold = compile_on(site, NAMES="scale<int>")
    assert cold["mapping"] == {"scale<int>": "_Z5scaleIiEvPT_"}
    assert compile_on(site, NAMES="scale<int>") == cold | {"compiles": 0}
    assert compile_on(site, NAMES="scale<int>", ARCH=90)["cubin"] != cold["cubin"]


@pytest.mark.skipif(not shutil.which("nvcc"), reason="there is no nvcc")
def test_what_nvcc_reads_from_variables_is_in_the_key(site):
    site.write("k.cu", KERNEL)
    for name in ("first", "second"):
        found = compile_on(site, BACKEND="nvcc", NVCC_APPEND_FLAGS=f"-DNAME={name}")
        assert found["kernels"] == [name]
    assert site.labels() == ["NAME", "NAME"]


@pytest.mark.parametrize("version", ["installed", "cupy-13.6.0"])
def test_a_header_that_changes_during_the_compile_is_not_stored(site, version):
    site.write("k.cu", "#include <name.h>\n" + KERNEL)
    site.write("name.h", "#define NAME first\n")
    compile_on(
        site,
        "-I.",
        version=version,
        DURING_COMPILE="open('name.h', 'w').write('#define NAME second')",
    )
    assert site.packs() == []


def test_a_compile_error_is_the_program_s_and_frees_the_key(site):
    site.write("k.cu", "this is not CUDA")
    script = f"""
        import runpy, sys, threading
        sys.argv = ["", "k.cu"]
        from cupy.cuda import compiler
        try:
            runpy.run_path({str(PROGRAM)!r})
        except compiler.CompileException:
            print("refused")
        def again():
            try:
                compiler._compile_module_with_cache("this is not CUDA", (), arch="80",
                                                    use_bundled_headers=True)
            except compiler.CompileException:
                print("refused")
        threading.Thread(target=again).start()
    """
    result = site.python(site.write("twice.py", script), env=variables(), timeout=50)
    assert result.stdout.split() == ["refused", "refused"]
    assert site.packs() == []


def test_the_backend_serves_those_who_call_it_and_yields_to_the_program_s_own(site):
    start = "from cupy.cuda import compiler; backend = compiler._kernel_cache_backend; "
    site.python("-c", start + "backend.save('a.cubin', b'code', '')")
    assert site.python("-c", start + "print(backend.load('a.cubin'))").stdout == "b'code'\n"

    script = """
        import jitstash
        from cupy.cuda import compiler
        class Own(compiler._KernelCacheBackend):
            load = save = None
        compiler._set_kernel_cache_backend(Own())
        jitstash.enable()
        assert type(compiler._kernel_cache_backend) is Own
    """
    site.stock(site.write("own.py", script), env={"CUPY_CACHE_DIR": site.root / "own"})


@pytest.mark.root
def test_two_users_with_full_homes_share_one_tier_also_after_a_purge(site):
    check_cupy_for_two_users_and_a_purge(site, **variables())
