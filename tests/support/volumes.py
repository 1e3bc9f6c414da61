"""Local CloudVolumes for tests and benchmarks. Import it where HOME is a temporary directory."""

import numpy as np
from cloudvolume import CloudVolume

SHARDING = {
    "@type": "neuroglancer_uint64_sharded_v1",
    "preshift_bits": 9,
    "hash": "identity",
    "minishard_bits": 0,
    "shard_bits": 0,
    "minishard_index_encoding": "raw",
    "data_encoding": "raw",
}


def voxels(seed, shape=(128, 128, 32), dtype="uint8"):
    noise = np.random.default_rng(seed).integers(1, 256, shape[::-1], dtype=np.uint8)
    return noise.T.astype(dtype, copy=False)


def make_volume(path, seed, shape=(128, 128, 32), *, sharded=False, mips=1, **info):
    """Write `voxels(seed + mip)` at each mip, in chunks of 64 x 64 x 16, and return the URL."""
    url = f"file://{path}"
    info = {"layer_type": "image", "data_type": "uint8", "encoding": "raw", **info}
    info.setdefault("chunk_size", [64, 64, 16])
    info = CloudVolume.create_new_info(
        num_channels=1,
        resolution=[4, 4, 40],
        voxel_offset=[0, 0, 0],
        volume_size=shape,
        **info,
    )
    volume = CloudVolume(url, info=info, compress=False)
    for mip in range(1, mips):
        volume.add_scale([2**mip, 2**mip, 1], chunk_size=[64, 64, 16])
    for scale in volume.scales if sharded else ():
        scale["sharding"] = SHARDING
    volume.commit_info()
    for mip in range(mips):
        volume.mip = mip
        volume[:, :, :] = voxels(seed + mip, tuple(volume.shape[:3]), info["data_type"])
    return url


def holds(volume, expected):
    return np.array_equal(volume[:, :, :][..., 0], expected)
