"""Writes a volume, and reads it twice through a cache, which must be on the memory budget."""

import os
import tempfile
from importlib import metadata

from outcome import Outcome, run


def check() -> Outcome:
    import numpy as np
    from cloudvolume import CloudVolume

    voxels = np.arange(32**3, dtype=np.uint32).reshape(32, 32, 32)
    with tempfile.TemporaryDirectory() as directory:
        path = f"file://{directory}"
        CloudVolume.from_numpy(voxels, vol_path=path, chunk_size=(16, 16, 16), progress=False)
        volume = CloudVolume(path, lru_bytes=2**20, progress=False)
        result = [np.asarray(volume[:]).tobytes() for _ in range(2)]
    if os.environ.get("JITSTASH_HOOK") == "1":
        import jitstash

        if jitstash.memory_usage() < voxels.nbytes:
            raise RuntimeError("its chunks are not on the memory budget")
    return Outcome(metadata.version("cloud-volume"), "CPU", result, None)


run("cloudvolume", check)
