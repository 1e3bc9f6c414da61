"""Makes a job's report from what its nodes and ranks have left in the logs."""

import collections
import json

from job import AREAS

# simfs counts these beside the round trips.
AMOUNTS = ("write_bytes", "new_files", "new_dirs")
DATA_OPERATIONS = ("read", "write", "fsync")


def _summarize_areas(results):
    areas = {}
    for area in AREAS:
        counts = collections.Counter()
        for result in results:
            counts.update(result["counts"].get(area, {}))
        operations = {kind: count for kind, count in counts.items() if kind not in AMOUNTS}
        metadata = sum(count for kind, count in operations.items() if kind not in DATA_OPERATIONS)
        amounts = {name: counts[name] for name in AMOUNTS}
        areas[area] = {"metadata": metadata, "operations": operations, **amounts}
    return areas


def _describe_rank(job, rank, status):
    out, err = (
        (job.logs / f"rank{rank}.{stream}").read_text(errors="replace") for stream in ("out", "err")
    )
    last_line = out.rstrip().rpartition("\n")[2]
    try:
        parsed = json.loads(last_line)
    except ValueError:
        parsed = None
    place = {"rank": rank, "node": rank // job.options.ranks, "exit": status}
    return place | {"stdout": out, "stderr": err, "last_line": last_line, "json": parsed}


def build_report(job, seconds):
    results = [json.loads((job.logs / f"{host}.json").read_text()) for host in job.hosts]
    exit_codes = [status for result in results for status in result["exit_codes"]]
    areas = _summarize_areas(results)
    home = areas["home"]
    return {
        "ok": not any(exit_codes),
        "exit_codes": exit_codes,
        "timed_out": any(result["timed_out"] for result in results),
        "strays_killed": sum(result["strays_killed"] for result in results),
        "wall_s": round(seconds, 2),
        "home": {
            "files": home["new_files"],
            "dirs": home["new_dirs"],
            "bytes": home["write_bytes"],
        },
        "areas": areas,
        "nodes": [{"areas": _summarize_areas([result])} for result in results],
        "ranks": [_describe_rank(job, rank, status) for rank, status in enumerate(exit_codes)],
    }
