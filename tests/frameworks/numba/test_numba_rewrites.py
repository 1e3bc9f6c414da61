"""A foreign rewrite that declines is asked again at a load, and one that looks means a compile."""

import json

# Each rewrite turns 0.25 into 0.5 if the job names it and its condition holds. All the functions
# are compiled with each rewrite in turn, and the result has how often the rewrite was called.
PROGRAM = """
import json, math, sys
import numba.types
from numba import njit, types
from numba.core import ir, rewrites

WANTED, CACHE = sys.argv[1] == "wanted", sys.argv[2] == "cache"

def double(block):
    found = [one.value for one in block.find_insts(ir.Assign)]
    found = [one for one in found if isinstance(one, ir.Const) and one.value == 0.25]
    for constant in found:
        constant.value = 0.5
    return bool(found)

def on_types(condition):
    def match(self, function, block, typemap, calltypes):
        self.block = block
        return WANTED and any(map(condition, typemap.values())) and double(block)
    return {"match": match}

def in_init(self, state):
    if WANTED:
        [double(block) for block in state.func_ir.blocks.values()]

armed, kept = [WANTED], []
def take_arming(self, state):
    self.is_armed, self.state = bool(armed) and armed.pop(), state

REWRITES = {
    "one function only": {
        "__init__": take_arming,
        "match": lambda self, f, b, *r: self.is_armed and self.state.args and double(b) and 0,
    },
    "keeping the function": {"match": lambda _, function, *r: kept.append(function)},
    "a block of its own": {"match": lambda _, f, b, *r: not type(b)(b.scope, b.loc).scope},
    "a class of types": on_types(lambda kind: isinstance(kind, types.Float)),
    "a named type": on_types(lambda kind: kind is types.float64),
    "a type that is absent": on_types(lambda kind: isinstance(kind, types.Array)),
    "an attribute": on_types(lambda kind: getattr(kind, "typing_key", None) is math.floor),
    "a change in init": {"__init__": in_init},
    "a change in a match that declines": {"match": lambda _, f, b, *r: WANTED and double(b) and 0},
    "before inference": {"match": lambda _, f, b, *r: WANTED and double(b) and 0},
    "a look": {"match": lambda _, function, block, *r: not block.body},
}
results = {}
for number, (name, members) in enumerate(REWRITES.items()):
    calls = []
    def counted(method):
        return lambda *given: calls.append(1) or method(*given)
    members = {"apply": lambda self: self.block} | {k: counted(v) for k, v in members.items()}
    stage = "before-inference" if name == "before inference" else "after-inference"
    cls = type("Custom", (rewrites.Rewrite,), members)
    rewrites.register_rewrite(stage)(cls)
    callee = njit(eval(f"lambda x: (x + 0.25, math.floor(x), {number})[0]"))
    top = njit(lambda x: callee(x) + 0.25 if x else 0.0, cache=CACHE)
    results[name] = top(1.0), len(calls), top.stats.cache_hits.total()
    rewrites.rewrite_registry.rewrites[stage].remove(cls)
assert all(function.func_id for function in kept)
print(json.dumps(results))
"""


def test_a_rewrite_has_its_stock_effect_and_only_one_that_declines_gives_a_hit(site):
    program = site.write("app.py", PROGRAM)

    def outcome(result):
        found = json.loads(result.stdout)
        hits = {name for name, (*_, count) in found.items() if count}
        return {name: row[:2] for name, row in found.items()}, hits

    unwanted, wanted = (outcome(site.stock(program, word, "plain"))[0] for word in ("no", "wanted"))
    looking = {"a look", "keeping the function", "a block of its own"}
    changed = {name for name, (value, _) in wanted.items() if value != unwanted[name][0]}
    assert {*wanted} - changed == {"a type that is absent", *looking}

    assert outcome(site.python(program, "no", "cache")) == (unwanted, set())
    assert outcome(site.python(program, "no", "cache")) == (unwanted, {*unwanted} - looking)
    result = site.python(program, "wanted", "cache")
    found, hits = outcome(result)
    assert [value for value, _ in found.values()] == [value for value, _ in wanted.values()]
    assert hits == {"a type that is absent"}
    reasons = {entry["uncacheable"] for entry in result.report["compiled"]}
    assert reasons == {"the rewrite Custom looks at the function"}


def test_a_rewrite_that_is_switched_on_after_a_hit_leaves_the_loaded_helpers_alone(site):
    program = """
        import operator, numpy as np
        from numba import njit
        from numba.core import rewrites

        @rewrites.register_rewrite("before-inference")
        class Add(rewrites.Rewrite):
            def match(self, function, block, *_):
                for found in block.find_exprs("binop") if ON else ():
                    found.fn = operator.add if found.fn is operator.mul else found.fn

        for ON in (False, True):
            print(njit(eval(f"lambda x: np.var(x) * {2 + ON}"), cache=True)(np.arange(4.0)))
        """
    results = [site.python(site.write("app.py", program)) for _ in range(2)]
    assert [(one.stdout, one.report["hits"]) for one in results] == [
        ("2.5\n4.25\n", 0),
        ("2.5\n4.25\n", 1),
    ]
