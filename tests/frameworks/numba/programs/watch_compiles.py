"""Runs a program, and watches its compiles with sys.monitoring: watch_compiles.py PROGRAM...

It writes watched.json, with what each stored entry's compile did that the entry does not cover:
foreign code that ran outside a recorded callback, a listener or an import; and globals, cells and
attributes of modules that were read but are not in the key. BLIND names a part of the adapter to
disable, which shows that the watch can fail.
"""

import collections
import json
import os
import runpy
import sys
import sysconfig
from pathlib import Path

import jitstash
import llvmlite
import numba
import numpy
from jitstash.adapters.numba import attempt, bytecode, compiles, manifest, questions, watching
from numba.core import event, interpreter
from numba.core.typing import context

ADAPTER = os.path.dirname(jitstash.__file__)
# Numba itself calls into these.
LIBRARIES = (
    *(os.path.dirname(module.__file__) for module in (numba, llvmlite, numpy)),
    *(sysconfig.get_path("stdlib"), "<frozen", "<string>", ADAPTER),
)
COMPILES = {
    function.__code__
    for function in (compiles._compile_new, compiles.compile_kernel, compiles.compile_cfunc)
}
READERS = {
    interpreter.Interpreter.get_global_value.__wrapped__.__code__: "global",
    interpreter.Interpreter.get_closure_value.__wrapped__.__code__: "cell",
    context.BaseContext.resolve_module_constants.__wrapped__.__code__: "attribute",
}
seen = collections.defaultdict(list)  # This has what happened within each trace.
findings, counts = [], collections.Counter()


def is_foreign(code):
    return not code.co_filename.startswith(LIBRARIES) and code.co_filename != __file__


def frames_from(frame):
    while frame is not None:
        yield frame
        frame = frame.f_back


def report(frame, what):
    """Tell each compile that is under way, as far out as a listener, an import or the adapter."""
    frames = list(frames_from(frame))
    asking = [one for one in frames if one.f_code is questions.Question.obtain.__code__]
    for outer in frames:
        code = outer.f_code
        if outer in asking:  # An answer covers all that happens within its callback.
            if what[0] not in ("ran", "asked"):
                return
            what = ("asked", outer.f_locals["self"])
        elif code.co_filename in (event.__file__, "<frozen importlib._bootstrap>"):
            return
        elif code in (attempt.Attempt.load.__code__, attempt.Attempt.save.__code__):
            return  # The adapter is reading values, or checking an entry.
        elif code in COMPILES and "work" in outer.f_locals:
            seen[outer.f_locals["work"]].append(what)


def on_start(code, _):
    frame = sys._getframe(1)
    if code in READERS:
        local = frame.f_locals
        if READERS[code] == "attribute":
            report(frame, ("attribute", local["typ"].pymod, local["attr"]))
        elif is_foreign((function := local["self"].func_id.func).__code__):
            name = local.get("name") or function.__code__.co_freevars[local["index"]]
            report(frame, (READERS[code], function, name))
    elif not is_foreign(code):
        return sys.monitoring.DISABLE
    elif not is_described(frame.f_back) and code.co_name != "<module>":
        report(frame, ("ran", code))
    return None


def is_described(caller):
    """Return whether the adapter, and not Numba, asked for this call: it hashes and names types."""
    from jitstash.adapters.numba.trace import Untraced, thread

    return thread.trace is None and any(
        one.f_code.co_filename.startswith(ADAPTER) and Untraced.__name__ in one.f_code.co_names
        for one in frames_from(caller)
    )


def is_read_in_key(function, name, objects):
    for described in objects.code.values():
        if any(function.__code__ is code for code in bytecode.with_nested(described.__code__)):
            is_local = name in function.__code__.co_freevars and function is not described
            reads = (found for part in objects._added for found in part.reads)
            names = (
                key[1] for found in reads if found.function is described for key in found.names
            )
            if is_local or name in names:
                return True
    return False


def lacks(what, written, objects, asked):
    match what:
        case "ran", code:
            return f"{code.co_qualname} ran outside a callback"
        case "asked", question if question not in asked:
            return f"{question.name} is not recorded"
        case "global" | "cell", function, name if not is_read_in_key(function, name, objects):
            return f"{name} in {function.__qualname__} is not in the key"
        case "attribute", module, name if not module.__name__.startswith("numba"):
            if (module.__name__, name) not in {*objects.module_reads, *written.module_reads}:
                return f"{module.__name__}.{name} is not in the key"
    return None


def write_and_judge(trace, request, key):
    written, objects = write(trace, request, key)
    asked = {step.question for step in trace.flattened() if isinstance(step, questions.Step)}
    counts["entries"] += 1
    for what in seen.pop(trace, ()):
        counts[what[0]] += 1
        if finding := lacks(what, written, objects, asked):
            findings.append(finding)
    return written, objects


write, manifest.write = manifest.write, write_and_judge
if os.environ.get("BLIND") == "templates":
    watching._watch_template = lambda *_: None
if os.environ.get("BLIND") == "globals":
    reads = bytecode._reads
    bytecode._reads = lambda code: (read for read in reads(code) if not read.name.isupper())

sys.monitoring.use_tool_id(4, "watch_compiles")
sys.monitoring.register_callback(4, sys.monitoring.events.PY_START, on_start)
sys.monitoring.set_events(4, sys.monitoring.events.PY_START)
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
sys.monitoring.set_events(4, 0)
Path("watched.json").write_text(json.dumps({"findings": sorted(set(findings)), "counts": counts}))
