from mlrs._runner import estimators


def has_twin(estimator):
    """Whether mlrs holds an estimator's fit. Unlike `vars`, asking changes nothing."""
    return estimators._TWIN in estimators._own(estimator)
