"""Each framework gives what it gives with an empty cache, and `explain` names what has changed."""

import shutil

from build_rigs import Framework, archive, frameworks
from rigs import JITSTASH

FORCED = """
#include <value.h>
#ifdef __cplusplus
extern "C" {
#endif
int from_library(void);
__attribute__((weak, visibility("default"))) int forced(void) {
  return 1000 * HEADER + 100 * FLAG + 10 * from_library() + COMPILER;
}
#ifdef __cplusplus
}
#endif
"""


@frameworks()
def test_each_change_is_a_miss_that_explain_names(site, name):
    framework, app = Framework(site, name), site.app
    site.write("forced.h", FORCED)
    site.write("late/value.h", "#define HEADER 1")
    site.write("other/value.h", "#define HEADER 4")
    archive(site, "lib/libvalue.a", 1)

    def compilers(prefix, number):
        for tool in ("gcc", "g++"):
            text = f'#!/bin/sh\nexec {shutil.which(tool)} -DCOMPILER={number} "$@"'
            site.write(f"bin/{prefix}-{tool}", text).chmod(0o755)
        return {"CC": f"{prefix}-gcc", "CXX": f"{prefix}-g++"}

    def flags(number):
        return {"COMPILE": f"-I{app}/early -include {app}/forced.h -DFLAG={number}"}

    env = compilers("first", 1) | flags(1) | {"CPATH": app / "late"}
    env["LINK"] = f"-ufrom_library -L{app}/lib -lvalue"
    changes = [
        (lambda: None, "never seen"),
        (lambda: env.update(N=2), "source changed"),
        (lambda: site.write("late/value.h", "#define HEADER 2"), "value.h"),
        (lambda: env.update(CPATH=app / "other"), "value.h"),
        (lambda: site.write("early/value.h", "#define HEADER 3"), "value.h"),
        (lambda: env.update(flags(2)), "-DFLAG"),
        (lambda: archive(site, "lib/libvalue.a", 2), "libvalue.a"),
        (lambda: compilers("first", 2), "another compiler"),
        (lambda: env.update(compilers("second", 3)), "second-g"),
    ]
    printed = []
    for change, reason in changes:
        change()
        printed.append(framework.stock(env).stdout)
        result = framework.run(env=env, node="used")
        assert (result.stdout, result.report["uncacheable"]) == (printed[-1], 0), reason
        assert reason in site.call(JITSTASH, "explain").stdout
    assert len(set(printed)) == len(printed), printed
    assert framework.run(env=env).report["compiled"] == []
