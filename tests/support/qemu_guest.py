"""A Linux guest under qemu's emulation, which runs commands for the host."""

import concurrent.futures
import contextlib
import functools
import itertools
import json
import shutil
import signal
import socket
import subprocess
import threading
from pathlib import Path

from rigs import PROJECT, PYTHON

PACKAGES = PROJECT / "build/nfs"  # `make test-nfs` unpacks Debian's packages there.
GUEST_FILES = PROJECT / "tests/support/nfs_guest"
MODULES = """virtio_pci virtio_net virtio_blk virtio_console 9pnet_virtio 9p overlay
    crc32c_generic ext4 quota_v2 nfsv3 nfsv4 nfsd"""
_PLACES = ("sbin", "usr/sbin", "bin", "usr/bin")
ENVIRONMENT = {
    "PATH": ":".join(f"{root}/{place}" for root in ("", PACKAGES) for place in _PLACES),
    "LANG": "C.UTF-8",
}
ROOT_ENVIRONMENT = ENVIRONMENT | {
    "LD_LIBRARY_PATH": f"{PACKAGES}/lib/x86_64-linux-gnu:{PACKAGES}/usr/lib/x86_64-linux-gnu"
}


@functools.cache
def kernel():
    """Return the newest kernel's image, and the root of the tree that has it."""
    images = (
        image
        for root in (PACKAGES, Path("/"))
        for image in sorted(root.glob("boot/vmlinuz-*"), reverse=True)
    )
    image = next(images, None)
    assert image, "there is no kernel; run `make test-nfs` on Debian"
    return image, image.parents[1]


def make_initramfs(directory):
    """Pack busybox, the init script and the modules, numbered in the order in which they load."""
    image, root = kernel()
    version, tree = image.name.removeprefix("vmlinuz-"), directory / "initramfs"
    (tree / "modules").mkdir(parents=True)

    def tool(*words, **options):
        return subprocess.run(
            words, env=ROOT_ENVIRONMENT, check=True, capture_output=True, **options
        ).stdout

    if root == PACKAGES:
        tool("depmod", "--basedir", root, version, executable="kmod")
    listed = tool(
        "modprobe",
        "--dirname",
        root,
        "--set-version",
        version,
        "--all",
        "--show-depends",
        *MODULES.split(),
        text=True,
        executable="kmod",
    )
    files = dict.fromkeys(
        line.split()[1] for line in listed.splitlines() if line.startswith("insmod")
    )
    for number, file in enumerate(files):
        # This module needs an instruction that not every emulated processor has.
        if "crc32c-intel" not in file:
            shutil.copy(file, tree / f"modules/{number:02}-{Path(file).name}")
    shutil.copy(shutil.which("busybox", path=f"{PACKAGES}/bin:/bin"), tree)
    shutil.copy(GUEST_FILES / "init", tree)
    names = "\n".join(str(path.relative_to(tree)) for path in sorted(tree.rglob("*")))
    archive = directory / "initramfs.cpio"
    archive.write_bytes(
        tool(tree / "busybox", "cpio", "-o", "-H", "newc", input=names.encode(), cwd=tree)
    )
    return archive


class Guest:
    """Its whole network is `cables`: sockets whose other ends are other guests' network cards."""

    def __init__(self, name, initramfs, cables, disk=None):
        self.name, self.log = name, initramfs.with_name(f"{name}.log")
        self._port, theirs = socket.socketpair()
        self._answers, self._numbers = {}, itertools.count()
        arguments = "console=ttyS0 quiet panic=-1 mitigations=off"
        arguments += f" python={PYTHON} agent={GUEST_FILES}/agent.py"
        words = [
            # It dies with this process, even if that is killed.
            *("setpriv", "--pdeathsig", "KILL", "qemu-system-x86_64"),
            *("-accel", "tcg", "-cpu", "Nehalem", "-m", "1024", "-nodefaults", "-no-reboot"),
            *("-display", "none", "-serial", f"file:{self.log}"),
            *("-kernel", kernel()[0], "-initrd", initramfs, "-append", arguments),
            *(
                "-virtfs",
                "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap",
            ),
            *("-device", "virtio-serial", "-device", "virtserialport,chardev=agent"),
            *("-chardev", f"socket,id=agent,fd={theirs.fileno()}"),
            *(("-drive", f"file={disk},format=raw,if=virtio,cache=unsafe") if disk else ()),
        ]
        for number, cable in enumerate(cables):
            address = f"52:54:00:00:{int(disk is None):02}:{number:02}"
            words += ["-netdev", f"socket,id=cable{number},fd={cable.fileno()}"]
            words += ["-device", f"virtio-net-pci,netdev=cable{number},mac={address},romfile="]
        with theirs:
            self._process = subprocess.Popen(
                words, pass_fds=[one.fileno() for one in (theirs, *cables)]
            )
        threading.Thread(target=self._receive, daemon=True).start()

    def _receive(self):
        with contextlib.suppress(ConnectionError):
            for line in self._port.makefile():
                number, *result = json.loads(line)
                done = subprocess.CompletedProcess(self.name, *result)
                self._answers.pop(number).set_result(done)
        for answer in self._answers.values():
            answer.set_exception(RuntimeError(f"{self.name} has ended:\n{self.log.read_text()}"))

    def start(self, *command, user=0, env=ROOT_ENVIRONMENT):
        """Return a future of the command's CompletedProcess."""
        number = next(self._numbers)
        answer = self._answers[number] = concurrent.futures.Future()
        request = {"id": number, "command": [*map(str, command)], "user": user}
        request["env"] = {name: str(value) for name, value in env.items()}
        assert self._process.poll() is None, f"{self.name} has ended:\n{self.log.read_text()}"
        self._port.sendall(json.dumps(request).encode() + b"\n")
        return answer

    def shell(self, script, **options):
        """Run a script that must succeed, and return its output."""
        done = self.start("sh", "-ec", script, **options).result(300)
        assert done.returncode == 0, f"{script}\n{done}"
        return done.stdout

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def end(self):
        self._process.kill()
        self._process.wait()
