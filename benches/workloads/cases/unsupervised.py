"""Clusters, neighbours, outliers and projections."""

from functools import partial

from workloads import datasets as sets
from workloads import quality as q
from workloads import synthetic
from workloads.cases.case import AOCLDA, INTELEX, SKLEARN, Case
from workloads.jobs.clusters import dbscan, hdbscan, heights, kmeans, lloyd
from workloads.jobs.common import fit_attribute, fit_transform
from workloads.jobs.geometry import isolation, neighbours, outlier_scores, tsne

ELKAN = "scikit-learn elkan"
few_images = partial(sets.fashion, n_train=5_000)
messages = partial(sets.sms_tfidf, copies=10)
pca = partial(fit_transform, "decomposition.PCA")

# fmt: off
CASES = [
    Case("kmeans/fashion", "60,000 x 784 float32, k = 100, 50 steps", sets.fashion,
         partial(lloyd, k=100, steps=50), {q.inertia: 1e-4},
         [SKLEARN, INTELEX], [AOCLDA, ELKAN, "faiss"]),
    Case("kmeans/blobs", "1,000,000 x 16, k = 64, 50 steps", synthetic.blobs,
         partial(lloyd, k=64, steps=50), {q.inertia: 1e-4}, [SKLEARN, "faiss"], [INTELEX, ELKAN]),
    Case("kmeans/cities", "234,908 x 2, k = 500", sets.cities,
         partial(kmeans, k=500), {q.inertia: 0.025}, [SKLEARN, AOCLDA], [INTELEX]),
    Case("kmeans/many-centres", "60,000 x 784 float32, k = 1,000, 20 steps", sets.fashion,
         partial(lloyd, k=1000, steps=20), {q.inertia: 2e-3},
         ["SuperKMeans"], [SKLEARN, INTELEX, AOCLDA]),
    Case("kmeans/few-centres", "5,000 x 784 float32, k = 10, 5 starts", few_images,
         partial(kmeans, k=10, n_init=5), {q.inertia: 5e-3}, [SKLEARN, INTELEX], [AOCLDA]),
    Case("kmeans/text", "45,000 sparse messages, k = 50, 10 steps", messages,
         partial(lloyd, k=50, steps=10), {q.inertia: 2e-3}, [INTELEX], [SKLEARN]),

    Case("hierarchy/ward-letter", "16,000 x 16", sets.letter,
         partial(heights, linkage="ward"), {q.total: 1e-3}, ["fastcluster"], [SKLEARN]),
    Case("hierarchy/average-letter", "16,000 x 16", sets.letter,
         partial(heights, linkage="average"), {q.total: 1e-3}, ["fastcluster"], [SKLEARN]),
    Case("hierarchy/ward-cities", "60,000 x 2", partial(sets.cities, n=60_000),
         partial(heights, linkage="ward"), {q.total: 1e-4}, ["fastcluster"], []),
    Case("hierarchy/single-cities", "234,908 x 2", sets.cities,
         partial(heights, linkage="single"), {q.total: 1e-6}, ["quitefastmst"], []),

    Case("density/dbscan-cities", "234,908 x 2, eps = 0.3", sets.cities,
         partial(dbscan, eps=0.3), {q.clustered_fraction: 1e-6}, ["dbscan"], [SKLEARN, AOCLDA]),
    Case("density/dbscan-fashion", "30,000 x 50, eps = 3",
         partial(sets.fashion_components, n=30_000), partial(dbscan, eps=3.0),
         {q.clustered_fraction: 1e-6}, [AOCLDA], [SKLEARN, INTELEX]),
    # The labels of hdbscan-rs depart from scikit-learn's definition, which mlrs follows. It
    # clusters 0.571 of these rows and mlrs 0.581, and the slack allows for that gap of 1.7%.
    Case("density/hdbscan-cities", "234,908 x 2", sets.cities,
         hdbscan, {q.clustered_fraction: 0.02}, ["hdbscan-rs"], []),
    Case("density/hdbscan-fashion", "10,000 x 50", partial(sets.fashion_components, n=10_000),
         hdbscan, {q.clustered_fraction: 5e-3}, ["hdbscan-rs"], [SKLEARN]),

    Case("knn/cube", "1,000,000 x 3, 10 nearest to 200,000", synthetic.cube,
         partial(neighbours, k=10), {q.total: 1e-6},
         ["pykdtree", INTELEX], [SKLEARN, AOCLDA, "SciPy"]),
    Case("knn/shuttle", "43,500 x 9, 5 nearest to 14,500", sets.shuttle,
         partial(neighbours, k=5), {q.total: 1e-6},
         ["pykdtree", "SciPy"], [SKLEARN, INTELEX, AOCLDA]),
    Case("knn/fashion", "60,000 x 784 float32, 5 nearest to 10,000", sets.fashion,
         partial(neighbours, k=5), {q.total: 1e-6}, [INTELEX], [SKLEARN, AOCLDA, "faiss"]),
    Case("knn/text", "45,000 sparse messages, 10 nearest by cosine to 1,074", messages,
         partial(neighbours, k=10, metric="cosine"), {q.total: 1e-6}, [SKLEARN], []),
    Case("knn/embeddings", "50,000 x 384 float32, 10 nearest by cosine to 5,000",
         partial(synthetic.embeddings, d=384), partial(neighbours, k=10, metric="cosine"),
         {q.total: 1e-6}, [INTELEX], [SKLEARN, AOCLDA]),

    Case("outliers/isolation", "43,500 x 9, fit and score", sets.shuttle,
         isolation, {q.rare_class_auc: 4e-3}, ["coniferest"], [SKLEARN]),
    Case("outliers/local", "LocalOutlierFactor, 30,000 x 50",
         partial(sets.fashion_components, n=30_000),
         partial(fit_attribute, "neighbors.LocalOutlierFactor", "negative_outlier_factor_"),
         {q.total: 1e-6}, [SKLEARN, INTELEX], []),
    Case("outliers/one-class", "OneClassSVM, 16,000 x 16, fit and score", sets.letter,
         partial(outlier_scores, "svm.OneClassSVM", nu=0.1), {q.total: 1e-3}, [SKLEARN], []),

    Case("pca/fashion", "60,000 x 784 float32 to 50, and transform", sets.fashion,
         partial(pca, n_components=50), {q.kept_variance: 1e-5}, [SKLEARN, INTELEX], [AOCLDA]),
    Case("pca/all-components", "5,000 x 784 float32, and transform", few_images,
         pca, {q.kept_variance: 1e-5}, [INTELEX, AOCLDA], [SKLEARN]),
    Case("embed/lsa", "TruncatedSVD, 45,000 sparse messages to 100", messages,
         partial(fit_transform, "decomposition.TruncatedSVD", n_components=100, random_state=0),
         {q.kept_squares: 2e-3}, [SKLEARN], ["scikit-learn arpack"]),
    Case("embed/tsne", "10,000 x 50, 1,000 steps", partial(sets.fashion_components, n=10_000),
         tsne, {q.kept_neighbours: 0.01}, [INTELEX], [SKLEARN, "openTSNE"]),
]
# fmt: on
