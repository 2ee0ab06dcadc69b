"""The names that both libraries have, by the module that exports them in each.

They are written out so that no family is imported before it is needed. A test compares them with
the families' own lists.
"""

CLASSES = {
    "cluster": ("AgglomerativeClustering", "DBSCAN", "HDBSCAN", "KMeans", "MiniBatchKMeans"),
    "compose": ("ColumnTransformer",),
    "decomposition": ("IncrementalPCA", "PCA", "TruncatedSVD"),
    "ensemble": (
        *("ExtraTreesClassifier", "ExtraTreesRegressor"),
        *("GradientBoostingClassifier", "GradientBoostingRegressor"),
        *("HistGradientBoostingClassifier", "HistGradientBoostingRegressor"),
        *("IsolationForest", "RandomForestClassifier", "RandomForestRegressor"),
    ),
    "feature_extraction.text": ("CountVectorizer", "TfidfTransformer", "TfidfVectorizer"),
    "impute": ("SimpleImputer",),
    "linear_model": (
        *("ElasticNet", "ElasticNetCV", "Lasso", "LassoCV", "LinearRegression"),
        *("LogisticRegression", "LogisticRegressionCV", "Ridge", "RidgeCV", "RidgeClassifier"),
    ),
    "manifold": ("TSNE",),
    "naive_bayes": ("BernoulliNB", "CategoricalNB", "ComplementNB", "GaussianNB", "MultinomialNB"),
    "neighbors": (
        *("KNeighborsClassifier", "KNeighborsRegressor", "LocalOutlierFactor"),
        *("NearestNeighbors", "RadiusNeighborsClassifier", "RadiusNeighborsRegressor"),
    ),
    "neural_network": ("BernoulliRBM", "MLPClassifier", "MLPRegressor"),
    "preprocessing": ("MinMaxScaler", "OneHotEncoder", "OrdinalEncoder", "StandardScaler"),
    "svm": ("LinearSVC", "LinearSVR", "NuSVC", "NuSVR", "OneClassSVM", "SVC", "SVR"),
    "tree": ("DecisionTreeClassifier", "DecisionTreeRegressor"),
}

#: scikit-learn's `dbscan`, `k_means` and `make_column_transformer` need no patch, since they only
#: call the classes. Its functions that draw a tree read the converted model.
FUNCTIONS = {
    "linear_model": ("enet_path", "lasso_path"),
    "metrics": ("silhouette_samples", "silhouette_score"),
    "neighbors": ("kneighbors_graph", "radius_neighbors_graph"),
}
