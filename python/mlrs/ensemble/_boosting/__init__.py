"""Gradient boosting, with histogram trees or with exact ones.

| module | its job |
| --- | --- |
| `ensemble` | the fitted model: base scores and stages of trees, and how it is saved |
| `members` | those trees as estimators, which a user may edit |
| `init` | the model from which exact boosting starts |
| `losses` | the `loss` parameter as the core takes it |
| `dataset` | the rows of a fit, and the draw of those that are held out |
| `observer` | follows a fit for a progress bar, a scorer or a monitor |
| `base` | what all four estimators share |
| `scoring` | early stopping by a scorer |
| `histogram`, `exact` | the fit of each kind |
| `histogram_estimators`, `exact_estimators` | the public classes |
"""
