"""A short job for each of twenty libraries that compile with Numba.

Each takes a seeded RandomState, imports its library, and returns arrays.
"""

import numpy as np


def _clusters(random):
    centres = np.repeat(4 * random.normal(size=(3, 12)), 100, axis=0)
    return (centres + random.normal(size=(300, 12))).astype(np.float32)


def umap_job(random):
    import umap

    model = umap.UMAP(n_neighbors=10, n_epochs=30, init="random", random_state=0, n_jobs=1)
    return model.fit_transform(_clusters(random)), model.graph_.sum(axis=1)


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


def scanpy_job(random):
    import scanpy
    import scipy.sparse

    rates = np.repeat(random.gamma(1, 2, size=(3, 200)), 100, axis=0)
    cells = scanpy.AnnData(scipy.sparse.csr_matrix(random.poisson(rates).astype(np.float32)))
    scanpy.pp.calculate_qc_metrics(cells, percent_top=[20], inplace=True)
    scanpy.pp.normalize_total(cells)
    scanpy.pp.log1p(cells)
    scanpy.pp.highly_variable_genes(cells, n_top_genes=50)
    scanpy.pp.pca(cells, n_comps=10)
    scanpy.pp.neighbors(cells, n_neighbors=10)
    scanpy.tl.umap(cells, maxiter=30, init_pos="random")
    return cells.obs["pct_counts_in_top_20_genes"], cells.var["dispersions"], cells.obsm["X_umap"]


def datashader_job(random):
    import datashader
    import pandas
    from datashader import transfer_functions

    table = pandas.DataFrame(random.normal(size=(10_000, 3)), columns=["x", "y", "z"])
    canvas = datashader.Canvas(100, 100)
    counts = canvas.points(table, "x", "y")
    image = transfer_functions.spread(transfer_functions.shade(counts))
    means = canvas.points(table, "x", "y", datashader.mean("z"))
    return counts, image, means, canvas.line(table[:100], "x", "y")


def shap_job(random):
    import shap

    rows, weights = random.normal(size=(50, 6)), random.normal(size=6)
    given = (lambda x: np.tanh(x @ weights), rows)
    explainers = (shap.ExactExplainer(*given), shap.PermutationExplainer(*given, seed=0))
    return [explainer(rows[:3], silent=True).values for explainer in explainers]


def numbagg_job(random):
    import numbagg

    values = np.where(random.rand(20, 500) < 0.1, np.nan, random.normal(size=(20, 500)))
    return (
        numbagg.nanmean(values, axis=1),
        numbagg.nanstd(values, axis=0),
        numbagg.move_mean(values, window=10, min_count=1),
        numbagg.ffill(values),
        numbagg.group_nansum(values, random.randint(5, size=500), axis=1),
    )


def quantecon_job(random):
    import quantecon
    from quantecon import game_theory, optimize

    chain = quantecon.markov.tauchen(15, 0.9, 0.1)
    rewards, moves = random.rand(10, 3), random.dirichlet(np.ones(10), size=(10, 3))
    game = game_theory.NormalFormGame(random.rand(3, 3, 2))
    return (
        chain.stationary_distributions,
        chain.simulate(100, random_state=0),
        quantecon.markov.DiscreteDP(rewards, moves, 0.95).solve().v,
        *game_theory.lemke_howson(game),
        optimize.linprog_simplex(random.rand(4), random.rand(3, 4), np.ones(3)).x,
        quantecon.gini_coefficient(random.rand(200)),
    )


def galois_job(_):
    import galois

    field = galois.GF(2**8)
    code = galois.ReedSolomon(255, 223)
    word = code.encode(field.Random(223, seed=0))
    word[:5] += field.Random(5, seed=1)
    matrix = field.Random((8, 8), seed=2)
    return code.decode(word), np.linalg.inv(matrix), matrix @ matrix


def _span(window):
    return window.max() - window.min()


def pandas_job(random):
    import pandas

    table = pandas.DataFrame({"key": random.randint(10, size=1000), "value": random.rand(1000)})
    return (
        table["value"].rolling(20).apply(_span, raw=True, engine="numba"),
        table["value"].rolling(20).mean(engine="numba"),
        table["value"].ewm(span=10).mean(engine="numba"),
        table.groupby("key")["value"].var(engine="numba"),
    )


def awkward_job(random):
    import awkward
    import numba

    @numba.njit
    def pair_energies(events, builder):
        for event in events:
            builder.begin_list()
            for i in range(len(event)):
                for j in range(i):
                    builder.real(event[i].energy + event[j].energy * event[j].charge)
            builder.end_list()
        return builder

    counts = random.poisson(3, size=200)
    fields = {"energy": random.rand(counts.sum()), "charge": random.choice([-1, 1], counts.sum())}
    events = awkward.unflatten(awkward.zip(fields), counts)
    pairs = pair_energies(events, awkward.ArrayBuilder()).snapshot()
    return awkward.num(pairs), awkward.flatten(pairs)


def vectorbt_job(random):
    import pandas
    import vectorbt

    days = pandas.date_range("2020-01-01", periods=500)
    price = pandas.Series(100 * np.exp(np.cumsum(random.normal(size=500) / 100)), days)
    fast, slow = (vectorbt.MA.run(price, window) for window in (10, 50))
    portfolio = vectorbt.Portfolio.from_signals(
        price, fast.ma_crossed_above(slow), fast.ma_crossed_below(slow)
    )
    return portfolio.value(), portfolio.sharpe_ratio(), portfolio.max_drawdown()


def resampy_job(random):
    import resampy

    audio = random.normal(size=(2, 22_050))
    return resampy.resample(audio, 22_050, 16_000), resampy.resample(audio[0], 22_050, 44_100)


def pyod_job(random):
    from pyod.models import abod, hbos, loci

    points = _clusters(random)[::3].astype(np.float64)
    models = (abod.ABOD(), hbos.HBOS(), loci.LOCI())
    return [model.fit(points).decision_scores_ for model in models]


def tslearn_job(random):
    from tslearn import clustering, metrics

    series = np.cumsum(random.normal(size=(12, 40, 1)), axis=1)
    model = clustering.TimeSeriesKMeans(3, metric="dtw", max_iter=3, random_state=0).fit(series)
    return model.cluster_centers_, metrics.soft_dtw(*series[:2]), metrics.lcss(*series[:2])


def pymatting_job(random):
    import pymatting

    ramp = np.tile(np.linspace(0, 1, 40), (40, 1))
    image = 0.9 * ramp[..., None] + 0.1 * random.rand(40, 40, 3)
    trimap = np.select([ramp < 0.2, ramp > 0.8], [0.0, 1.0], 0.5)
    alpha = pymatting.estimate_alpha_cf(image, trimap)
    return alpha, pymatting.estimate_foreground_ml(image, alpha)


def numpy_groupies_job(random):
    from numpy_groupies import aggregate_nb

    groups, values = random.randint(50, size=5000), random.rand(5000)
    names = ("sum", "nanmean", "std", "argmax", "cumsum")
    return [aggregate_nb(groups, values, name) for name in names]


def xarray_spatial_job(random):
    import xarray
    import xrspatial

    heights = random.normal(size=(60, 60)).cumsum(axis=0).cumsum(axis=1)
    terrain = xarray.DataArray(heights, {"y": np.arange(60.0), "x": np.arange(60.0)})
    functions = (xrspatial.slope, xrspatial.aspect, xrspatial.curvature, xrspatial.mean)
    peaks = (terrain > np.quantile(heights, 0.95)).astype(float)
    return *(function(terrain) for function in functions), xrspatial.proximity(peaks)


JOBS = {
    name.removesuffix("_job").replace("_", "-"): job
    for name, job in globals().items()
    if name.endswith("_job")
}
