"""Run by test_cloudvolume.py, in one process under the launcher, since the patches are global."""

import gc
import multiprocessing
import pickle
import shutil

import jitstash
import numpy as np
import pytest
from cloudvolume import CloudVolume
from cloudvolume.datasource.precomputed import sharding
from cloudvolume.datasource.precomputed.image import rx, tx
from cloudvolume.datasource.precomputed.metadata import PrecomputedMetadata
from cloudvolume.exceptions import EmptyVolumeException
from cloudvolume.lru import LRU
from volumes import holds, make_volume, voxels

GIB, MIB, CHUNK = 2**30, 2**20, 64 * 64 * 16
ZEROS = np.zeros_like(voxels(0))
either_layout = pytest.mark.parametrize("sharded", [False, True])


@pytest.fixture(autouse=True)
def budget():
    jitstash.cloudvolume._pool.clear()
    gc.collect()
    jitstash.set_memory_limit(64 * MIB)


def cached(url, **options):
    """Return a handle that has read all of the volume."""
    volume = CloudVolume(url, lru_bytes=GIB, compress=False, fill_missing=True, **options)
    volume[:, :, :]
    assert len(volume.image.lru) == 8
    return volume


@either_layout
@pytest.mark.parametrize("encoding", ["same", "raw"])
def test_volumes_share_the_budget_and_never_their_voxels(tmp_path, sharded, encoding):
    jitstash.set_memory_limit(2 * MIB)
    urls = [make_volume(tmp_path / str(seed), seed, sharded=sharded) for seed in range(6)]
    handles = [CloudVolume(url, lru_bytes=GIB, lru_encoding=encoding) for url in urls]
    for seed in [*range(6)] * 3:
        assert holds(handles[seed], voxels(seed))
        assert jitstash.memory_usage() == sum(h.image.lru.nbytes for h in handles) <= 2 * MIB
    assert jitstash.memory_usage() > 2 * MIB - 2 * CHUNK
    del handles
    gc.collect()
    assert jitstash.memory_usage() == 0


@either_layout
def test_each_mip_is_served_from_memory_with_its_own_voxels(tmp_path, sharded):
    volume = cached(make_volume(tmp_path / "v", 0, sharded=sharded, mips=2))
    small = voxels(1, (64, 64, 32))
    volume.mip = 1
    assert holds(volume, small)
    shutil.rmtree(tmp_path / "v")
    for mip, expected in enumerate([voxels(0), small]):
        volume.mip = mip
        assert holds(volume, expected)
        assert volume[3, 4, 5] == expected[3, 4, 5]
        assert volume.unique(np.s_[0:2, 0:2, 0:2]) == {*expected[:2, :2, :2].flat}


@either_layout
@pytest.mark.parametrize("new", [voxels(1), ZEROS], ids=["data", "zeros"])
def test_a_write_outdates_every_handle_on_its_volume_and_no_other(tmp_path, sharded, new):
    url = make_volume(tmp_path / "v", 0, sharded=sharded)
    (tmp_path / "link").symlink_to("v")
    writer = cached(url, delete_black_uploads=True)
    reader = cached(f"precomputed://file://{tmp_path}/link/")
    other = cached(make_volume(tmp_path / "other", 0, sharded=sharded))
    writer[:, :, :] = new
    assert len(other.image.lru) == 8
    assert holds(writer, new)
    assert holds(reader, new)


def test_a_partial_write_or_delete_drops_only_its_chunks(tmp_path):
    url, expected = make_volume(tmp_path, 0), voxels(0)
    writer, reader = cached(url, non_aligned_writes=True), cached(url)
    writer[60:70, 0:5, 0:5] = expected[60:70, 0:5, 0:5] = np.full((10, 5, 5), 7, np.uint8)
    assert (len(writer.image.lru), len(reader.image.lru)) == (8, 6)
    writer.delete(np.s_[64:128, 64:128, 16:32])
    expected[64:, 64:, 16:] = 0
    assert (len(writer.image.lru), len(reader.image.lru)) == (7, 5)
    assert holds(writer, expected)
    assert holds(reader, expected)


def test_a_transfer_and_deleting_a_mip_outdate_the_destination(tmp_path):
    source, target = cached(make_volume(tmp_path / "a", 0)), cached(make_volume(tmp_path / "b", 1))
    source.transfer_to(target.cloudpath, source.bounds, compress=False)
    assert holds(target, voxels(0))
    target.image.delete_all(0)
    assert holds(target, ZEROS)
    target.commit_info()
    assert (len(source.image.lru), len(target.image.lru)) == (8, 0)


def test_a_failed_write_leaves_nothing_unwritten_in_memory(tmp_path, monkeypatch):
    volume = cached(make_volume(tmp_path, 0))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(tx.CloudFiles, "put", lambda *_, **__: 1 / 0)
        volume[:, :, :] = voxels(1)
    assert holds(volume, voxels(0))


def test_a_read_that_a_write_overtakes_caches_nothing_old(tmp_path, monkeypatch):
    volume, decode = CloudVolume(make_volume(tmp_path, 0), lru_bytes=GIB, compress=False), rx.decode

    def write_then_decode(*arguments, **keywords):
        if rx.decode is not decode:
            monkeypatch.undo()
            volume[:, :, :] = voxels(1)
        return decode(*arguments, **keywords)

    monkeypatch.setattr(rx, "decode", write_then_decode)
    volume[:, :, :]
    assert holds(volume, voxels(1))


def test_a_sharded_read_survives_eviction_between_its_look_and_its_use(tmp_path, monkeypatch):
    volume = cached(make_volume(tmp_path, 0, sharded=True))

    def evicting_set(items):  # The read makes a set of the chunks that it saw in the cache.
        if isinstance(items, list):
            volume.image.lru.clear()
        return set(items)

    monkeypatch.setattr(rx, "set", evicting_set, raising=False)
    monkeypatch.setattr(sharding.ShardReader, "get_data", lambda *_, **__: {})
    assert holds(volume, voxels(0))
    assert len(volume.image.lru) == 0


@pytest.mark.parametrize("option", [{"label": 7}, {"renumber": True}])
def test_masks_and_renumbering_leave_the_cached_voxels_alone(tmp_path, option):
    info = {"layer_type": "segmentation", "encoding": "compressed_segmentation"}
    url = make_volume(tmp_path, 0, data_type="uint32", **info)
    labels = 7 * voxels(0, dtype="uint32")
    CloudVolume(url, compress=False)[:, :, :] = labels
    volume = CloudVolume(url, lru_bytes=GIB, lru_encoding="raw")
    for _ in range(2):
        volume.download(volume.bounds, **option)
        assert holds(volume, labels)


def test_parallel_reads_and_writes_keep_the_cache_right(tmp_path):
    volume = cached(make_volume(tmp_path, 0))
    volume.parallel = 2
    volume[:, :, :] = voxels(1)
    assert holds(volume, voxels(1))
    assert len(volume.image.lru) == 0
    volume.parallel = 1
    assert holds(volume, voxels(1))


def test_a_parallel_read_with_a_background_harms_no_other_handle(tmp_path):
    url = make_volume(tmp_path, 0)
    plain = CloudVolume(url, lru_bytes=GIB)
    coloured = CloudVolume(url, lru_bytes=GIB, background_color=7, parallel=2)
    coloured[:, :, :]
    assert holds(plain, voxels(0))


@pytest.mark.parametrize("content", [None, b""])
def test_a_missing_chunk_stays_missing_only_for_a_handle_that_fills_it_in(tmp_path, content):
    url, file = make_volume(tmp_path, 0), tmp_path / "4_4_40/0-64_0-64_0-16"
    strict, whole = CloudVolume(url, lru_bytes=GIB), file.read_bytes()
    file.unlink() if content is None else file.write_bytes(content)
    filling = cached(url)
    file.write_bytes(whole)
    assert not holds(filling, voxels(0))
    assert holds(strict, voxels(0))


def test_a_cache_that_is_turned_on_has_nothing_from_before(tmp_path):
    url = make_volume(tmp_path / "v", 0)
    volume, other = CloudVolume(url), cached(url)
    make_volume(tmp_path / "new", 1)
    shutil.copytree(tmp_path / "new", tmp_path / "v", dirs_exist_ok=True)
    volume.image.lru.resize(GIB)
    assert holds(volume, voxels(1))
    assert holds(other, voxels(0))


def test_each_copy_of_a_handle_has_its_own_limit(tmp_path):
    volume = CloudVolume(make_volume(tmp_path, 0), lru_bytes=5 * CHUNK)

    def read_half():
        volume[:, :, 16:]
        volume.image.lru["4_4_40/0-64_0-64_0-16"] = ("raw", None)

    volume[:, :, :16]
    worker = multiprocessing.get_context("fork").Process(target=read_half)
    worker.start()
    worker.join()
    shutil.rmtree(tmp_path / "4_4_40")
    assert holds(volume, voxels(0))


def test_a_large_write_keeps_its_chunks(tmp_path):
    url = make_volume(tmp_path, 0, (160, 160, 4), chunk_size=[8, 8, 4])
    volume = CloudVolume(url, lru_bytes=GIB, compress=False)
    volume[:, :, :] = voxels(1, (160, 160, 4))
    assert len(volume.image.lru) == 400


def test_the_lru_keeps_its_interface(tmp_path):
    url = make_volume(tmp_path, 0)
    lru, other = cached(url).image.lru, cached(url).image.lru
    assert lru.size == GIB
    assert lru.nbytes // CHUNK == 8
    assert not lru.is_oversized()
    with lru:
        key, chunk = next(iter(lru.items()))
    assert (lru.get(key), lru.pop(key), lru.pop(key, None)) == (chunk, (key, chunk), None)
    with pytest.raises(KeyError):
        lru.get(key)
    with pytest.raises(ValueError):
        lru.resize(-1)
    for size, entries in [(4 * CHUNK, 3), (GIB, 3), (0, 0)]:
        lru.resize(size)
        assert (lru.size, len(lru)) == (size, entries)
    assert len(other) == 7
    other.clear()
    assert (other.size, other.nbytes, jitstash.memory_usage()) == (GIB, 0, 0)
    off = CloudVolume(url)
    assert holds(off, voxels(0))
    assert (off.image.lru.size, len(off.image.lru)) == (0, 0)


def test_a_chunk_that_a_program_stores_by_hand_reaches_no_other_handle(tmp_path):
    url = make_volume(tmp_path, 0, (64, 64, 16))
    other, volume = (CloudVolume(url, lru_bytes=GIB, lru_encoding="raw") for _ in range(2))
    volume.image.lru["4_4_40/0-64_0-64_0-16"] = ("raw", bytes(CHUNK))
    for _ in range(2):
        assert not np.any(volume[:, :, :])
        assert holds(other, voxels(0, (64, 64, 16)))


@pytest.mark.parametrize(
    ("options", "shares"),
    [
        ({"progress": False, "fill_missing": True}, True),
        ({"lru_encoding": "raw"}, False),
        ({"lru_encoding": "jpeg"}, False),
        ({"secrets": "{}"}, False),
        ({"cache": "disk"}, False),
        ({"info": {"data_type": "int8"}}, False),
    ],
    ids=str,
)
def test_handles_share_a_chunk_only_under_the_same_options(tmp_path, monkeypatch, options, shares):
    monkeypatch.chdir(tmp_path)
    url = make_volume(tmp_path / "v", 0)
    first = CloudVolume(url, lru_bytes=GIB)
    if "info" in options:
        options = {"info": first.info | options["info"]}
    second = CloudVolume(url, lru_bytes=GIB, **options)
    for volume in (first, second):
        volume[:, :, :]
    assert len(second.image.lru) == (0 if shares else 8)
    assert holds(first, voxels(0))


def test_each_process_has_its_own_mem_volume():
    url = "mem://bucket/forked"
    CloudVolume.from_numpy(voxels(0), url, progress=False)
    volume = CloudVolume(url, lru_bytes=GIB)

    def overwrite():
        volume[:, :, :] = voxels(1)
        assert holds(volume, voxels(1))

    worker = multiprocessing.get_context("fork").Process(target=overwrite)
    worker.start()
    worker.join()
    assert (worker.exitcode, holds(volume, voxels(0))) == (0, True)


def test_chunks_and_objects_each_get_half_and_what_the_other_leaves(tmp_path):
    jitstash.set_memory_limit(4 * MIB)
    volume = CloudVolume(make_volume(tmp_path, 0, (512, 512, 32)), lru_bytes=GIB)
    tiles = jitstash.MemoryCache()

    def after(*actions):
        for action in actions:
            action()
            assert jitstash.memory_usage() <= 4 * MIB
        return round(volume.image.lru.nbytes / MIB), round(tiles.nbytes / MIB)

    def fill():
        tiles.update((number, bytes(10_000)) for number in range(1000))

    def read():
        volume[:, :, :]

    assert [after(fill), after(read), after(tiles.clear, read)] == [(0, 4), (2, 2), (4, 0)]
    assert [after(fill), after(volume.image.lru.clear, fill)] == [(2, 2), (0, 4)]


def test_volumes_that_are_given_one_lru_keep_their_own_voxels(tmp_path):
    shared = LRU(GIB, size_in_bytes=True)
    for seed in range(3):
        volume = CloudVolume(make_volume(tmp_path / str(seed), seed))
        volume.image.lru = shared
        assert holds(volume, voxels(seed))
        assert len(volume.image.lru) == 8
        shared = volume.image.lru


def read_in_worker(volume):
    return holds(volume, voxels(0)), volume.image.lru.size, jitstash.memory_usage() // CHUNK


def test_a_pickle_has_no_chunks_and_a_spawned_worker_is_on_the_budget(tmp_path):
    volume = cached(make_volume(tmp_path, 0))
    assert len(pickle.dumps(volume)) < CHUNK
    assert b"jitstash.adapters" not in pickle.dumps(volume)
    jitstash.set_memory_limit(9 * CHUNK)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(read_in_worker, (volume,)) == (True, GIB, 4)
    assert (len(volume.image.lru), jitstash.memory_usage() // CHUNK) == (8, 8)


def test_the_pool_gives_one_cache_with_the_smallest_limit(tmp_path):
    url, pooled = make_volume(tmp_path, 0, mips=2), jitstash.cloudvolume.open
    volume = pooled(url, lru_bytes=GIB)
    assert holds(volume, voxels(0))
    lru = volume.image.lru
    assert pooled(url + "/", lru_bytes=GIB, mip=0).image.lru is lru
    assert (lru.size, len(lru)) == (GIB, 8)
    assert pooled(url, lru_bytes=4 * CHUNK).image.lru is pooled(url, 1e9).image.lru is lru
    assert (lru.size, len(lru)) == (4 * CHUNK, 3)
    coarse = pooled(url, GIB, mip=[8, 8, 40]).image.lru
    assert coarse is pooled(url, GIB, mip=np.array([8, 8, 40])).image.lru is not lru
    given = pooled(url, GIB, info=volume.info).image.lru
    assert given is pooled(url, GIB, info={**volume.info}).image.lru
    with pytest.raises(ValueError):
        pooled(url, lru_bytes=-1)
    with pytest.raises(TypeError):
        pooled(url, lru_bytes="1G")


def paint(url, start, label):
    volume = jitstash.cloudvolume.open(url, compress=False)
    block = np.array(volume[:, :, :])
    block[start : start + 32] = label
    volume[:, :, :] = block


@pytest.mark.parametrize("another_caller_caches", [False, True])
def test_with_no_lru_bytes_a_write_keeps_another_process_s_voxels(tmp_path, another_caller_caches):
    url = make_volume(tmp_path, 0, (64, 64, 16))
    jitstash.cloudvolume.open(url, GIB if another_caller_caches else None, compress=False)[:, :, :]
    worker = multiprocessing.get_context("fork").Process(target=paint, args=(url, 0, 2))
    worker.start()
    worker.join()
    paint(url, 32, 3)
    assert np.unique(np.asarray(CloudVolume(url)[:, :, :])).tolist() == [2, 3]


@pytest.mark.parametrize("parallel", [1, 2])
@pytest.mark.parametrize(
    "options", [{}, {"lru_bytes": GIB}, {"lru_bytes": GIB, "lru_encoding": "raw"}]
)
def test_what_one_caller_assigns_reaches_no_other(tmp_path, options, parallel):
    url = make_volume(tmp_path, 0, mips=2)
    next(tmp_path.glob("4_4_40/*")).unlink()
    first, earlier = (jitstash.cloudvolume.open(url, **options) for _ in range(2))
    first.fill_missing, first.background_color, first.bounded = True, 7, False
    first.parallel = parallel
    assert (np.asarray(first[:, :, :]) == 7).sum() >= CHUNK
    first.info["data_type"], first.mip = "uint16", 1
    for other in (earlier, jitstash.cloudvolume.open(url, **options)):
        assert (other.mip, other.bounded, other.background_color, other.dtype) == (0, True, 0, "u1")
        with pytest.raises(EmptyVolumeException):
            other[:, :, :]
        other.fill_missing = True
        assert holds(other, np.asarray(CloudVolume(url, fill_missing=True)[:, :, :])[..., 0])


def test_a_pooled_handle_reads_what_a_lossy_write_has_stored(tmp_path):
    url = make_volume(tmp_path, 0, encoding="jpeg")
    writer, reader = (jitstash.cloudvolume.open(url, GIB, lru_encoding="raw") for _ in range(2))
    writer[:, :, :] = voxels(1)
    assert holds(reader, np.asarray(CloudVolume(url)[:, :, :])[..., 0])


def test_a_volume_is_opened_again_once_it_has_another_info(tmp_path):
    url, pooled = make_volume(tmp_path, 0), jitstash.cloudvolume.open
    volume = pooled(url, lru_bytes=GIB)
    CloudVolume(url).commit_info()
    assert pooled(url, lru_bytes=GIB).image.lru is volume.image.lru
    assert holds(volume, voxels(0))
    arguments = (tmp_path, 1, (192, 128, 32))
    worker = multiprocessing.get_context("fork").Process(target=make_volume, args=arguments)
    worker.start()
    worker.join()
    assert holds(pooled(url), voxels(1, (192, 128, 32)))
    assert holds(pooled(url, lru_bytes=2 * GIB), voxels(1, (192, 128, 32)))
    assert pooled(url, lru_bytes=2 * GIB).image.lru.size == GIB


def test_remote_metadata_is_read_again_unless_the_caller_wants_a_cache(monkeypatch):
    url, pooled = "mem://bucket/volume", jitstash.cloudvolume.open
    CloudVolume.from_numpy(voxels(0), url, progress=False)
    reads, stock = [], PrecomputedMetadata.fetch_info
    monkeypatch.setattr(PrecomputedMetadata, "fetch_info", lambda m: reads.append(m) or stock(m))
    counts = [pooled(url, limit) is not None and len(reads) for limit in (GIB, GIB, None, None)]
    assert counts == [1, 1, 2, 3]
    CloudVolume.from_numpy(voxels(1, (192, 128, 32)), url, progress=False)
    assert holds(pooled(url, GIB), voxels(1, (192, 128, 32)))


def test_a_pooled_handle_has_a_limit_where_its_pickle_is_read_without_jitstash(tmp_path):
    lru = jitstash.cloudvolume.open(make_volume(tmp_path, 0), float("inf")).image.lru
    plain = pickle.loads(pickle.dumps(lru))
    assert (type(plain), plain.size) == (LRU, 64 * MIB)


def test_a_relative_path_is_pooled_for_its_directory(tmp_path, monkeypatch):
    for seed in range(2):
        make_volume(tmp_path / str(seed) / "v", seed)
        monkeypatch.chdir(tmp_path / str(seed))
        assert holds(jitstash.cloudvolume.open("file://v", GIB), voxels(seed))


def test_a_full_pool_drops_a_volume_that_is_not_in_use(tmp_path):
    jitstash.enable(max_handles=3)
    url = make_volume(tmp_path, 0)

    def pooled(number):
        return jitstash.cloudvolume.open(url, GIB, background_color=number)

    used, unused = pooled(1), pooled(2)
    assert holds(unused, voxels(0))
    for number in range(3, 10):
        assert pooled(1).image.lru is used.image.lru
        pooled(number)
    assert jitstash.memory_usage() == 0
    assert pooled(2).image.lru is not unused.image.lru
    jitstash.enable(max_handles=2048)
