"""Starts the commands that the host asks a guest for. Each message is a line of JSON."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

# Other users must reach the project and its Python, wherever those lie.
for place in (Path(__file__).resolve(), Path(sys.prefix), Path(sys.base_prefix)):
    for directory in place.parents:
        if directory.stat().st_mode & 0o005 != 0o005:
            directory.chmod(0o755)

[device] = Path("/dev").glob("vport*")
port = os.open(device, os.O_RDWR)
sending = threading.Lock()


def send(message):
    data = json.dumps(message).encode() + b"\n"
    with sending:
        while data:
            data = data[os.write(port, data) :]


def run(request):
    user = request["user"]
    try:
        done = subprocess.run(
            request["command"],
            env=request["env"],
            user=user,
            group=user,
            extra_groups=[],
            umask=0o022,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
        send([request["id"], done.returncode, done.stdout, done.stderr])
    except OSError as error:
        send([request["id"], 127, "", str(error)])


for line in open(port, closefd=False):  # noqa: SIM115 - The guest ends with the port open.
    threading.Thread(target=run, args=(json.loads(line),)).start()
