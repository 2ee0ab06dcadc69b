"""The figures of docs/scaling.md. Linux only.

python benches/scaling.py mapped FOLDER    fits of a 4 GB file that it writes there, and removes
python benches/scaling.py dask             fits on local clusters, beside dask-ml if installed
"""

import argparse
import re
import tempfile
import threading
import time
import warnings
from importlib import import_module
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path

import mlrs
import numpy as np

MAPPED_SHAPE = 5_000_000, 200
MAPPED = {
    "LinearRegression": {},
    "Ridge": {},
    "LogisticRegression": {},
    "PCA": {"n_components": 10},
    "GaussianNB": {},
    "MultinomialNB": {},
    "KMeans": {"n_clusters": 8, "max_iter": 5, "random_state": 0},
    "MLPClassifier": {"hidden_layer_sizes": (32,), "max_iter": 1, "random_state": 0},
}

ROWS = 200_000
COLUMNS = 50
PARTITION = 100_000
KMEANS = {"n_clusters": 8, "max_iter": 5, "random_state": 0}
#: For each estimator: its parameters, dask-ml's class, and the parameters of that class.
DISTRIBUTED = {
    "LinearRegression": ({}, "linear_model.LinearRegression", {"solver": "newton"}),
    "PCA": ({"n_components": 5}, "decomposition.PCA", {"n_components": 5}),
    "GaussianNB": ({}, "naive_bayes.GaussianNB", {}),
    "LogisticRegression": ({}, "linear_model.LogisticRegression", {"solver": "newton"}),
    "KMeans": (KMEANS, "cluster.KMeans", KMEANS),
    "RandomForestClassifier": ({"n_estimators": 20, "max_depth": 8, "random_state": 0}, None, None),
}


def anonymous_mib():
    return int(re.search(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


class Peak(threading.Thread):
    """Samples this process's own memory until `stop`."""

    def __init__(self):
        super().__init__(daemon=True)
        self.mib = anonymous_mib()
        self.done = threading.Event()
        self.start()

    def run(self):
        while not self.done.wait(0.005):
            self.mib = max(self.mib, anonymous_mib())

    def stop(self):
        self.done.set()
        return self.mib


def fit_mapped(name, path):
    warnings.simplefilter("ignore")
    X = np.load(path, mmap_mode="r")
    model = getattr(mlrs, name)(**MAPPED[name])
    y = X[:, 0] + X[::-1, 1] > 1
    peak = Peak()
    start = time.perf_counter()
    model.fit(X, y)
    seconds = time.perf_counter() - start
    fitting = peak.mib
    (getattr(model, "predict", None) or model.transform)(X)
    print(f"| `{name}` | {seconds:.1f} s | {fitting:.0f} MiB | {peak.stop():.0f} MiB |", flush=True)


def mapped(folder):
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        path = Path(scratch, "X.npy")
        rng = np.random.default_rng(0)
        X = np.lib.format.open_memmap(path, "w+", np.float32, MAPPED_SHAPE)
        for block in np.array_split(X, 100):
            rng.random(dtype=np.float32, out=block)
        del X
        for name in MAPPED:
            process = get_context("spawn").Process(target=fit_mapped, args=(name, path))
            process.start()
            process.join()


def loopback_mib():
    """All that has been sent between local processes."""
    return int(re.search(r"lo:\s*(\d+)", Path("/proc/net/dev").read_text())[1]) / 2**20


def watch(dask_worker):
    dask_worker.peak = Peak()


def measure(client, fit, *arguments, **options):
    """Seconds, the peak MiB of the fullest worker, and the MiB sent."""
    client.run(watch)
    sent = loopback_mib()
    start = time.perf_counter()
    fit(*arguments, **options)
    seconds = time.perf_counter() - start
    sent = loopback_mib() - sent
    peak = max(client.run(lambda dask_worker: dask_worker.peak.stop()).values())
    return f"{seconds:.2f} s, {peak:.0f} MiB, {sent:.1f} MiB"


def distributed_fits():
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    warnings.simplefilter("ignore")
    for workers, n in (2, ROWS), (1, 10 * ROWS), (2, 10 * ROWS):
        options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
        with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster) as client:
            rng = da.random.default_rng(0)
            chunks = (PARTITION, COLUMNS)
            X = rng.normal(size=(n, COLUMNS), chunks=chunks).persist()
            logits = X[:, :5].sum(axis=1) + rng.logistic(size=n, chunks=PARTITION)
            y = (logits > 0).astype(int).persist()
            wait([X, y])
            client.run(lambda: import_module("mlrs.dask") and None)
            for name, (params, _, _) in DISTRIBUTED.items():
                model = getattr(mlrs, name)(**params)
                found = measure(client, mlrs.dask.fit, model, X, y, shard_rows=PARTITION)
                print(f"{workers} workers, {n} rows, mlrs {name}: {found}", flush=True)
            for name, (_, path, params) in DISTRIBUTED.items():
                if path and workers == 2 and find_spec("dask_ml"):
                    module, cls = path.split(".")
                    client.run(lambda module=module: import_module(f"dask_ml.{module}") and None)
                    model = getattr(import_module(f"dask_ml.{module}"), cls)(**params)
                    found = measure(client, fit_peer, model, X, y)
                    print(f"{workers} workers, {n} rows, dask-ml {name}: {found}", flush=True)


def fit_peer(model, X, y):
    import dask

    # Some of its attributes are left to be computed later.
    dask.compute(vars(model.fit(X, y)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("what", choices=["mapped", "dask"])
    parser.add_argument("folder", nargs="?")
    args = parser.parse_args()
    if args.what == "mapped":
        mapped(args.folder)
    else:
        distributed_fits()
