"""Jobs for test_shared_chunks.py. The first argument names one, and each prints a line of JSON."""

import json
import multiprocessing
import os
import sys
from pathlib import Path

import jitstash
from chunk_counts import count_chunk_reads, group_file, resident_in_group_file

URL, SHAPE, GIB = f"file://{Path.cwd()}/v", (256, 256, 32), 2**30  # It has 32 chunks of 64 KiB.
reads = count_chunk_reads()


def read(volume):
    """Return how many chunks came from storage. With no volume it opens the pool's."""
    from volumes import holds, voxels

    before = len(reads)
    assert holds(volume or jitstash.cloudvolume.open(URL, GIB), voxels(0, SHAPE))
    return len(reads) - before


def open_volume():
    from cloudvolume import CloudVolume

    return CloudVolume(URL, lru_bytes=GIB)


def epochs(method, handle):
    """Run two epochs of two workers, one after the other. The parent may have no CloudVolume."""
    volume = None if handle == "pool" else open_volume()
    counts = [read(volume)] if handle == "preloaded" else []
    for _ in range(2):
        with multiprocessing.get_context(method).Pool(2, maxtasksperchild=1) as pool:
            counts += [pool.apply(read, (volume,)) for _ in range(1 + (method == "fork"))]
    return counts, "cloudvolume" in sys.modules


def read_own(_):
    global volume
    volume = open_volume()
    return read(volume), read(volume), round(resident_in_group_file() / 2**20)


def own_handles():
    """Each epoch's worker opens a handle, and is killed with it."""
    open_volume()
    for _ in range(3):
        with multiprocessing.get_context("fork").Pool(1) as pool:
            yield pool.apply(read_own, (0,))


def shrink():
    """Reopen a pooled volume with a smaller limit in a worker."""
    read(None)
    before = resident_in_group_file()
    worker = multiprocessing.get_context("fork").Process(
        target=jitstash.cloudvolume.open, args=(URL, 2**19)
    )
    worker.start()
    worker.join()
    after = resident_in_group_file()
    read(None)
    return before - after, resident_in_group_file() - after


def twice():
    volume = open_volume()
    return read(volume), read(volume)


def closing_descriptors():
    volume = open_volume()
    read(volume)
    os.closerange(3, 1000)
    own = [os.open(f"own-{number}", os.O_RDWR | os.O_CREAT) for number in range(20)]
    return read(volume), read(volume), sum(os.fstat(one).st_size for one in own)


def wait():
    volume = open_volume()
    read(volume)
    print(json.dumps(str(group_file())), flush=True)
    input()


if __name__ == "__main__":
    result = globals()[sys.argv[1]](*sys.argv[2:])
    print(json.dumps([*result]))
