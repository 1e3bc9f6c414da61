"""A PyTorch data loader that reads random cutouts from 36 local CloudVolumes, and checks them.

It never imports jitstash, and prints one line of JSON. bench/loader.py runs it.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from chunk_counts import count_chunk_reads
from cloudvolume import CloudVolume

VOLUMES, SHAPE, CHUNK, SAMPLES, EPOCHS = 36, (256, 256, 64), (64, 64, 32), 300, 4
reads = count_chunk_reads()


def voxels(volume: int, corner: Any, shape: Any) -> Any:
    """Return values that depend on the place, so that a cutout can be checked by itself."""
    x, y, z = np.ogrid[tuple(slice(at, at + size) for at, size in zip(corner, shape, strict=True))]
    return ((x * 7 ^ y * 13 ^ (z + volume) * 29) % 61).astype(np.uint8)


class Cutouts(torch.utils.data.Dataset):
    """An index is the seed of a cutout, so that every variant reads the same ones."""

    def __init__(self, urls: list[str], options: argparse.Namespace) -> None:
        self.volumes = [CloudVolume(url, lru_bytes=options.lru_bytes) for url in urls]
        self.weights = np.arange(1, VOLUMES + 1) ** -options.skew
        self.owners = options.workers if options.own_volumes else 1

    def __getitem__(self, index: int) -> tuple[int, int]:
        random = np.random.default_rng(index)
        number = int(random.choice(VOLUMES, p=self.weights / self.weights.sum()))
        if self.owners > 1:
            number += torch.utils.data.get_worker_info().id - number % self.owners
        corner = [
            int(random.integers(all - one + 1)) for all, one in zip(SHAPE, CHUNK, strict=True)
        ]
        box = tuple(slice(at, at + size) for at, size in zip(corner, CHUNK, strict=True))
        before = len(reads)
        if not np.array_equal(self.volumes[number][box][..., 0], voxels(number, corner, CHUNK)):
            sys.exit(f"volume {number} has wrong voxels at {corner}")
        needed = np.prod([1 + (at % size > 0) for at, size in zip(corner, CHUNK, strict=True)])
        return len(reads) - before, int(needed)


class NewIndexes:
    """Gives each epoch cutouts of its own."""

    epoch = 0

    def __iter__(self) -> Iterator[int]:
        return iter(range(self.epoch * SAMPLES, (self.epoch + 1) * SAMPLES))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--start", default="fork")
    parser.add_argument("--lru-bytes", type=int, default=2**30)
    parser.add_argument("--skew", type=float, default=0.0)
    for flag in ("--persistent", "--preload", "--own-volumes"):
        parser.add_argument(flag, action="store_true")
    options = parser.parse_args()

    urls = [f"file://{options.data}/{number}" for number in range(VOLUMES)]
    for number, url in enumerate(urls):
        if not (options.data / str(number)).exists():
            content = voxels(number, (0, 0, 0), SHAPE)
            CloudVolume.from_numpy(
                content, url, chunk_size=CHUNK, layer_type="image", progress=False
            )
    cutouts, indexes = Cutouts(urls, options), NewIndexes()
    for volume in cutouts.volumes if options.preload else ():
        volume[:, :, :]
    loader = torch.utils.data.DataLoader(
        cutouts,
        batch_size=10,
        sampler=indexes,
        num_workers=options.workers,
        persistent_workers=options.persistent,
        multiprocessing_context=options.start if options.workers else None,
    )
    total, needed = len(reads), 0
    for indexes.epoch in range(EPOCHS):
        for batch in loader:
            total, needed = total + int(batch[0].sum()), needed + int(batch[1].sum())
    print(json.dumps({"reads": total, "needed": needed}))


if __name__ == "__main__":
    main()
