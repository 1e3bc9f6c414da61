"""Makes an adapter's calls into jitstash raise, and compares the program's results."""

import os
import re

from rigs import programs_of

# `make test-faults` sets it. Otherwise a few runs make many calls raise at once.
EACH_IN_TURN = bool(os.environ.get("EACH_CALL_IN_TURN"))
AT_ONCE = (".*", "(?!open|cache_mode|node_variables|stage|is_in_node_directory).*")


def check_calls(site, program, result_of, env=None, each_in_turn=EACH_IN_TURN):
    def run(pattern, **more):
        for name in ("calls", "raised"):
            (site.app / name).write_text("")
        done = site.python(
            programs_of("common") / "failing_core.py", pattern, *program, env=(env or {}) | more
        )
        assert "Traceback" not in done.stderr, pattern
        return result_of(done), *(
            sorted(set((site.app / name).read_text().splitlines())) for name in ("calls", "raised")
        )

    expected, when_cold, _ = run("")
    patterns = [(pattern, False) for pattern in AT_ONCE]
    if each_in_turn:
        only_when_warm = sorted(set(run("")[1]) - set(when_cold))
        patterns += [(re.escape(call), False) for call in when_cold]
        patterns += [(re.escape(call), True) for call in only_when_warm]
    for number, (pattern, is_warm) in enumerate(patterns):
        tier = site.tier if is_warm else site.root / f"tier-{number}"
        result, _, raised = run(pattern, JITSTASH_PATH=tier)
        assert raised, pattern
        assert result == expected, pattern
