"""Places to run jitstash in, for tests and benchmarks. Neither touches anything outside itself."""

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
PREFIX = Path(sys.prefix)
JITSTASH = str(PREFIX / "bin/jitstash")
PYTHON = sys.executable
# This behaves as a Python does that lacks jitstash and has lost PYTHONPATH.
WITHOUT_HOOK = ("env", "JITSTASH_HOOK=0", PYTHON, "-I")

DECLARATIONS = "".join(file.read_text() for file in PROJECT.glob("src/config/frameworks/*.toml"))
# A framework's variables begin like those in its declaration. CUDA_VISIBLE_DEVICES must stay.
_OF_FRAMEWORKS = {*re.findall(r"(?<![\w/])(?:CUDA_)?[A-Z]+_", DECLARATIONS)} - {"LD_"}
_OF_SCHEDULERS = ("SLURM", "PBS_", "LSB_", "FLUX_", "JOB_COMPLETION_")
_FOREIGN = (
    "JITSTASH_",
    "_JITSTASH",
    "XDG_",
    "PYTHON",
    "APPTAINER",
    "TORCH_COMPILE_",
    "CG_NO_CACHE",
    *_OF_SCHEDULERS,
    *_OF_FRAMEWORKS,
)


def programs_of(framework):
    return PROJECT / "tests/frameworks" / framework / "programs"


def clean_environment():
    kept = {name: value for name, value in os.environ.items() if not name.startswith(_FOREIGN)}
    return kept | {"JITSTASH_CONFIG": os.devnull, "PYTHONDONTWRITEBYTECODE": "1"}


# A light stand-in for a framework. It takes keys, or "key:size", and prints those that it compiled.
CLIENT = """
import jitstash, os, random, sys
cache, compiled = jitstash.Cache(os.environ.get("SPACE", "lib")), []
for word in sys.argv[1:]:
    key, _, size = word.partition(":")
    value = random.Random(key).randbytes(int(size or 100))
    found = cache.get_or_compute(key.encode(), lambda: compiled.append(key) or value, label=key)
    assert found == value
print("compiled:", *compiled)
"""


def make_environment(directory, python, *packages):
    subprocess.run([python, "-m", "venv", "--without-pip", directory], check=True)
    pip = [PYTHON, "-m", "pip", "--python", directory / "bin/python", "install", "-q"]
    subprocess.run([*pip, *packages], check=True, cwd=directory)
    return directory / "bin"


def unprivileged():
    """Return the words that run a command so that file modes bind it, even as root."""
    return ("setpriv", "--bounding-set=-all", "--inh-caps=-all") if os.geteuid() == 0 else ()


def packs_in(directory):
    return sorted(Path(directory).rglob("*.pack"))


def files_in(directory):
    return sorted(path for path in Path(directory).rglob("*") if path.is_file())


class Site:
    """A home, a tier and any number of node directories, on this machine."""

    def __init__(self, root):
        self.root = Path(root)
        self.home, self.app, self.tier = (self.root / name for name in ("home", "app", "tier"))
        self.home.mkdir()
        self.app.mkdir()
        self._nodes = 0

    def write(self, name, text):
        path = self.app / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def environment(self, node=None, **variables):
        """Return the variables of the named node, or of a fresh one."""
        self._nodes += 1
        own = {
            "HOME": self.home,
            "JITSTASH_PATH": self.tier,
            "JITSTASH_LOCAL_DIR": self.root / f"node-{node or self._nodes}",
        }
        return clean_environment() | {k: str(v) for k, v in (own | variables).items()}

    def start(self, *command, node=None, env=None, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [str(word) for word in command],
            env=self.environment(node, **(env or {})),
            **{"cwd": self.app, "text": True, **pipes, **options},
        )

    def call(self, *command, status=0, stdin="", timeout=300, **options):
        with self.start(*command, **options) as process:
            try:
                out, err = process.communicate(stdin, timeout)
            finally:
                process.kill()
        assert status is None or process.returncode == status, f"{process.returncode}\n{out}{err}"
        return subprocess.CompletedProcess(command, process.returncode, out, err)

    def run(self, *command, **options):
        """Run the command under the launcher. The result also has the report."""
        report = self.root / f"report-{self._nodes}.json"
        result = self.call(JITSTASH, "run", "--report", report, "--", *command, **options)
        result.report = json.loads(report.read_text())
        return result

    def python(self, *arguments, **options):
        return self.run(PYTHON, *arguments, **options)

    def client(self, *keys, **options):
        """Run CLIENT under the launcher, and return the keys that it compiled."""
        result = self.call(JITSTASH, "run", "--", PYTHON, "-c", CLIENT, *keys, **options)
        return result.stdout.split()[1:]

    def json(self, command, *arguments, **options):
        return json.loads(self.call(JITSTASH, command, "--json", *arguments, **options).stdout)

    def stock(self, *arguments, env=None, **options):
        """Run Python without jitstash, and with an empty cache of Numba's."""
        cache = {"NUMBA_CACHE_DIR": self.root / f"stock-{self._nodes}"}
        return self.call(PYTHON, *arguments, env=cache | (env or {}), **options)

    def labels(self, tier=None):
        listing = self.json("ls", tier or self.tier)
        return sorted(entry["label"] for entry in listing["tiers"][0]["entries"])

    def packs(self):
        return packs_in(self.tier)


class Cluster:
    """Simulated nodes on an NFS-like file system that counts operations.

    docs/testing.md lists the faults, and `python tests/support/simcluster run --help` the flags.
    """

    PROGRAM = PROJECT / "tests/support/simcluster"

    @classmethod
    def why_not(cls):
        if os.geteuid() != 0 or not os.path.exists("/dev/fuse"):
            return "simcluster needs root and /dev/fuse"
        if sys.version_info < (3, 11):
            return "simcluster needs Python 3.11"
        return None

    def __init__(self, root):
        self.root = Path(root)
        self.server, self.shared = self.root / "server", self.root / "shared"
        self.tier = self.server / "scratch/tier"
        self.app = self.shared / "common/numba_app.py"
        subprocess.run([PYTHON, self.PROGRAM, "init", "--root", self.root], check=True)
        shutil.copy(programs_of("numba") / "numba_app.py", self.server / "common")

    def job(self, *command, nodes=1, ranks=1, faults=(), flags=(), uid=1001, **variables):
        variables = {"JITSTASH_PATH": "$SCRATCH/tier", "PYTHONDONTWRITEBYTECODE": ""} | variables
        words = [PYTHON, self.PROGRAM, "run", "--root", self.root, *flags]
        words += ["--nodes", nodes, "--ranks", ranks, "--uid", uid]
        words += [f"--expose={place}" for place in (PREFIX, sys.base_prefix, PROJECT / "tests")]
        words += [f"--fault={fault}" for fault in faults]
        words += [f"--env={name}={value}" for name, value in variables.items()]
        result = subprocess.run(
            [str(word) for word in (*words, "--", *command)],
            env=clean_environment(),
            cwd="/",
            stdout=subprocess.PIPE,
            check=False,
        )
        return json.loads(result.stdout)

    def set_faults(self, *faults):
        """Replace the faults of the jobs that are running."""
        subprocess.run([PYTHON, self.PROGRAM, "fault", "--root", self.root, *faults], check=True)

    def job_array(self, tasks, at_once=6):
        """Run each task as a job on a fresh node, with one common entry and two of its own."""
        script = f"""n=$SLURM_NODEID; export SLURM_JOB_ID=9$n SLURM_JOB_NUM_NODES=1 SLURM_NODEID=0
            exec {JITSTASH} run -- {PYTHON} -c "$0" common a$n b$n"""
        report = self.job("sh", "-c", script, CLIENT, nodes=tasks, flags=["--parallel", at_once])
        assert report["ok"], report["ranks"]
        return ["common", *(f"{kind}{n}" for n in range(tasks) for kind in "ab")]

    def numba_job(self, **options):
        return self.job(JITSTASH, "run", "--", PYTHON, self.app, **options)


def operations(report, area="scratch"):
    return [node["areas"][area]["metadata"] for node in report["nodes"]]
