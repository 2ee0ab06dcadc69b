"""What groups are there in unlabelled rows? Clusters them four ways, finds outliers, and embeds."""

import sys

import numpy as np
from sklearn.cluster import DBSCAN, HDBSCAN, AgglomerativeClustering, KMeans
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest
from sklearn.manifold import TSNE
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

measurements = np.loadtxt(sys.stdin, delimiter=",", skiprows=1, usecols=range(16))
X = make_pipeline(StandardScaler(), PCA(0.95)).fit_transform(measurements)

partitions = [KMeans(k, n_init=3, random_state=0).fit(X).labels_ for k in range(4, 44, 4)]
silhouettes = [silhouette_score(X, labels) for labels in partitions]
segments = partitions[np.argmax(silhouettes)]

for rival in AgglomerativeClustering(segments.max() + 1), DBSCAN(1.3), HDBSCAN(20, copy=True):
    print(f"Agreement with {rival}:", adjusted_rand_score(segments, rival.fit_predict(X)))

is_isolated = IsolationForest(random_state=0).fit_predict(X) == -1
is_remote = LocalOutlierFactor().fit_predict(X) == -1
print("Outliers by both tests:", np.sum(is_isolated & is_remote))
print("Extent of the map:", np.ptp(TSNE(random_state=0).fit_transform(X), axis=0))
print("Best silhouette:", max(silhouettes))
