"""Runs random reads, writes, reopens and forks in several processes, against a model of the rule.

A chunk's voxels all hold its version. A read may give an old version only if some read of it from
storage began after the handle was opened or last cleared, under the same options, and no member
has written the chunk since. Writes from outside the group only change the files.

usage: staleness.py SEED STEPS
"""

import multiprocessing
import pickle
import random
import sys
from pathlib import Path

import jitstash
import numpy as np
from chunk_counts import count_chunk_reads
from cloudvolume import CloudVolume
from volumes import make_volume

CHUNKS, CHUNK_BYTES = 4, 64 * 64 * 16
URL = make_volume(Path("v").absolute(), 0, (64 * CHUNKS, 64, 16))
reads = count_chunk_reads()
fork = multiprocessing.get_context("fork")


def box(chunk):
    return np.s_[64 * chunk : 64 * chunk + 64, :, :]


def write_outside(chunk, version):
    Path(f"v/4_4_40/{64 * chunk}-{64 * chunk + 64}_0-64_0-16").write_bytes(
        bytes([version]) * CHUNK_BYTES
    )


def serve(pipes, number, handles):
    """Do what the model asks. A member that it forks takes another of the pipes."""
    pipe = pipes[number][1]
    while (request := pipe.recv()) is not None:
        action, slot, argument = request
        answer = None
        if action == "open":
            pooled, encoding = argument
            opener = jitstash.cloudvolume.open if pooled else CloudVolume
            handles[slot] = opener(URL, lru_bytes=2**30, lru_encoding=encoding, compress=False)
        elif action == "read":
            before = len(reads)
            [version] = np.unique(np.asarray(handles[slot][box(argument)])).tolist()
            answer = version, len(reads) > before
        elif action == "write":
            handles[slot][box(argument[0])] = np.full((64, 64, 16), argument[1], np.uint8)
        elif action == "clear":
            handles[slot].image.lru.clear()
        elif action == "pickle":
            answer = pickle.dumps(handles[slot])
        elif action == "unpickle":
            handles[slot] = pickle.loads(argument)
        elif action == "fork":
            fork.Process(target=serve, args=(pipes, argument, handles)).start()
        pipe.send(answer)


class Model:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pipes = [fork.Pipe() for _ in range(6)]
        self.time = 0
        self.storage = [0] * CHUNKS
        self.cacheable = [[] for _ in range(CHUNKS)]  # Each item has a time, options and a version.
        self.pool_times = {}
        self.members = [{}]  # Each maps its slots to a handle, which is [its time, its options].
        self.hits = self.old_hits = 0
        for chunk in range(CHUNKS):
            write_outside(chunk, 0)
        fork.Process(target=serve, args=(self.pipes, 0, {})).start()

    def ask(self, member, *request):
        self.pipes[member][0].send(request)
        assert self.pipes[member][0].poll(60), f"no answer to {request}"
        return self.pipes[member][0].recv()

    def step(self):
        self.time += 1
        choose = self.random
        member, slot, chunk = (
            choose.randrange(len(self.members)),
            choose.randrange(2),
            choose.randrange(CHUNKS),
        )
        handles, action = self.members[member], choose.random()
        if slot not in handles or action < 0.06:
            pooled, encoding = choose.random() < 0.3, choose.choice(["same", "same", "raw"])
            self.ask(member, "open", slot, (pooled, encoding))
            time = self.pool_times.setdefault(encoding, self.time) if pooled else self.time
            handles[slot] = [time, encoding]
        elif action < 0.08:
            self.ask(member, "clear", slot, None)
            handles[slot] = [self.time, handles[slot][1]]
        elif action < 0.10 and len(self.members) < len(self.pipes):
            self.ask(member, "fork", None, len(self.members))
            self.members.append(dict(handles))
        elif action < 0.13:
            other = choose.randrange(len(self.members))
            self.ask(other, "unpickle", slot, self.ask(member, "pickle", slot, None))
            self.members[other][slot] = handles[slot]
        elif action < 0.35:
            self.storage[chunk] = version = (self.storage[chunk] + 1) % 256
            if action < 0.2:
                self.ask(member, "write", slot, (chunk, version))
                self.cacheable[chunk] = [(self.time, handles[slot][1], version)]
            else:
                write_outside(chunk, version)
        else:
            self.read(member, slot, chunk)

    def read(self, member, slot, chunk):
        opened, options = self.members[member][slot]
        version, from_storage = self.ask(member, "read", slot, chunk)
        if from_storage:
            allowed = {self.storage[chunk]}
            self.cacheable[chunk].append((self.time, options, version))
        else:
            allowed = {v for time, o, v in self.cacheable[chunk] if time > opened and o == options}
        assert version in allowed, f"step {self.time}: {version} is not in {allowed}"
        self.hits += not from_storage
        self.old_hits += version != self.storage[chunk]


if __name__ == "__main__":
    model = Model(int(sys.argv[1]))
    try:
        for _ in range(int(sys.argv[2])):
            model.step()
    finally:
        for ours, _ in model.pipes:
            ours.send(None)
    print(len(model.members), model.hits, model.old_hits)
