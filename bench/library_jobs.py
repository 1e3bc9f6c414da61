"""A short job for each of five libraries that compile with Numba. Usage: library_jobs.py NAME.

The last line of output has a checksum of the results, and the number of Numba's compiles.
"""

import hashlib
import json
import os
import sys

for name in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[name] = "1"

import numpy as np  # noqa: E402
from numba.core import event  # noqa: E402


def umap_job(random):
    import umap

    centres = np.repeat(4 * random.normal(size=(3, 12)), 100, axis=0)
    points = (centres + random.normal(size=(300, 12))).astype(np.float32)
    model = umap.UMAP(n_neighbors=10, n_epochs=30, init="random", random_state=0, n_jobs=1)
    return model.fit_transform(points), model.graph_.sum(axis=1)


def pynndescent_job(random):
    import pynndescent

    points, queries = (random.normal(size=(count, 16)).astype(np.float32) for count in (1000, 20))
    index = pynndescent.NNDescent(points, n_neighbors=10, random_state=0, n_jobs=1)
    return *index.query(queries, k=5), index.neighbor_graph[0]


def librosa_job(random):
    import librosa

    rate = 11025
    times = np.arange(rate // 2) / rate
    melody = (220, 247, 262, 294, 330, 294, 262, 220)
    audio = np.concatenate([np.sin(2 * np.pi * hz * times) * np.exp(-6 * times) for hz in melody])
    audio += 0.01 * random.normal(size=audio.size)
    beats = librosa.beat.beat_track(y=audio, sr=rate, hop_length=256)
    pitch = librosa.pyin(audio, sr=rate, fmin=110, fmax=880, resolution=0.5, fill_na=0.0)
    mfcc = librosa.feature.mfcc(y=audio, sr=rate, n_mfcc=8, n_mels=40)
    _, path = librosa.sequence.dtw(X=mfcc, Y=mfcc[:, ::2])
    return *beats, *pitch, path, librosa.zero_crossings(audio).sum()


def stumpy_job(random):
    import stumpy

    series = np.cumsum(random.normal(size=2000))
    return stumpy.stump(series, m=50)[:, :2], stumpy.mass(series[:50], series)[1:]


def sparse_job(_):
    import sparse

    left, right = (sparse.random((60, 60), density=0.1, random_state=seed) for seed in (0, 1))
    compressed = left.asformat("gcxs")
    results = (
        left @ right,
        left + right,
        left[5:40:2, 3],
        left.sum(axis=0),
        compressed @ compressed,
    )
    return [result.todense() for result in results]


if __name__ == "__main__":
    with event.install_recorder("numba:compile") as recorder:
        arrays = globals()[f"{sys.argv[1]}_job"](np.random.RandomState(0))
    rounded = (np.round(np.asarray(array, dtype=np.float64), 3) + 0.0 for array in arrays)
    checksum = hashlib.sha256(b"".join(array.tobytes() for array in rounded)).hexdigest()[:16]
    print(json.dumps({"checksum": checksum, "compiles": len(recorder.buffer) // 2}))
