"""Support vector machines, linear models, naive Bayes and perceptrons."""

from functools import partial

from workloads import datasets as sets
from workloads import quality as q
from workloads import synthetic
from workloads.cases.case import AOCLDA, INTELEX, SKLEARN, Case
from workloads.jobs.common import fit, fit_predict
from workloads.jobs.weights import least_squares, logistic, logistic_cv, perceptron

CHOLESKY = "scikit-learn newton-cholesky"
#: Solvers that meet the default tolerance each come within 3e-4 of libsvm's sum.
SOLVED = {q.dual_sum: 6e-4}
messages = partial(sets.sms_tfidf, copies=10)
svc = partial(fit_predict, "svm.SVC")
linear_svc = partial(fit, "svm.LinearSVC")
ridge = partial(fit, "linear_model.Ridge")
lasso_cv = partial(fit, "linear_model.LassoCV", cv=5)

# fmt: off
CASES = [
    Case("svm/adult", "32,561 x 105, and predict", sets.adult,
         svc, {q.accuracy: 1e-3} | SOLVED, [INTELEX, AOCLDA], [SKLEARN]),
    Case("svm/letter", "16,000 x 16, 26 classes, C = 10, and predict", sets.letter,
         partial(svc, C=10), {q.accuracy: 2e-3} | SOLVED, [AOCLDA], [SKLEARN, INTELEX]),
    Case("svm/fashion", "15,000 x 784 float32, C = 10, and predict",
         partial(sets.fashion, n_train=15_000, n_test=5_000),
         partial(svc, C=10), {q.accuracy: 2e-3} | SOLVED, [AOCLDA], [SKLEARN, INTELEX]),
    Case("svm/california", "SVR, 16,512 x 8, C = 10, and predict", sets.california,
         partial(fit_predict, "svm.SVR", C=10), {q.r2: 3e-4} | SOLVED,
         [AOCLDA], [SKLEARN, INTELEX]),
    Case("svm/linear-adult", "LinearSVC, 32,561 x 105", sets.adult,
         linear_svc, {q.accuracy: 1e-3}, [SKLEARN], []),
    Case("svm/linear-text", "LinearSVC, 180,000 sparse messages",
         partial(sets.sms_tfidf, copies=40), linear_svc, {q.accuracy: 2e-3}, [SKLEARN], []),
    Case("svm/hinge-adult", "LinearSVC with the hinge loss, 32,561 x 105", sets.adult,
         partial(linear_svc, loss="hinge", max_iter=100_000), {q.accuracy: 1e-3}, [SKLEARN], []),

    Case("linear/tall", "least squares, 1,000,000 x 100", synthetic.plane,
         least_squares, {q.r2: 1e-6}, [INTELEX, AOCLDA], [SKLEARN, "scikit-learn Ridge"]),
    Case("linear/embeddings", "Ridge, 50,000 x 768 float32",
         partial(synthetic.embeddings, d=768, regression=True),
         ridge, {q.ridge_objective: 1e-6}, [INTELEX, AOCLDA], [SKLEARN]),
    Case("linear/text", "Ridge, 45,000 sparse messages", messages,
         ridge, {q.ridge_objective: 1e-6}, [SKLEARN], []),
    Case("linear/logistic-adult", "32,561 x 105", sets.adult,
         logistic, {q.logistic_objective: 2e-4}, [CHOLESKY], [SKLEARN, INTELEX]),
    Case("linear/logistic-fashion", "20,000 x 784 float32, 10 classes",
         partial(sets.fashion, n_train=20_000), logistic, {q.logistic_objective: 2e-3},
         ["scikit-learn newton-cg"], [SKLEARN, INTELEX]),
    Case("linear/logistic-embeddings", "50,000 x 768 float32", partial(synthetic.embeddings, d=768),
         logistic, {q.logistic_objective: 1e-3}, [INTELEX, SKLEARN], []),
    Case("linear/logistic-l1-text", "45,000 sparse messages, C = 10", messages,
         partial(logistic, l1_ratio=1, C=10, solver="liblinear"),
         {q.l1_logistic_objective: 4e-4}, [SKLEARN], []),

    Case("lasso/tall", "LassoCV, 50,000 x 300, 5 folds of 100 penalties",
         partial(synthetic.sparse_model, n=50_000, d=300),
         lasso_cv, {q.cv_error: 1e-4}, [SKLEARN], []),
    Case("lasso/wide", "LassoCV, 500 x 5,000, 5 folds of 100 penalties",
         partial(synthetic.sparse_model, n=500, d=5_000),
         lasso_cv, {q.cv_error: 2e-3}, [SKLEARN], []),
    Case("lasso/logistic-cv", "LogisticRegressionCV, 32,561 x 105, 5 folds of 10 penalties",
         sets.adult, logistic_cv, {q.log_loss: 5e-4}, [CHOLESKY, SKLEARN], []),

    Case("bayes/gaussian-fashion", "60,000 x 784 float32, and predict", sets.fashion,
         partial(fit_predict, "naive_bayes.GaussianNB"), {q.accuracy: 5e-3}, [SKLEARN], []),
    Case("bayes/multinomial-sms", "900,000 sparse messages", sets.sms,
         partial(fit, "naive_bayes.MultinomialNB"), {q.accuracy: 1e-4}, [SKLEARN], []),

    Case("mlp/fashion", "784-256-10, 5 epochs of 60,000 float32", sets.fashion,
         partial(perceptron, hidden=256, epochs=5), {q.accuracy: 0.015}, [SKLEARN, "PyTorch"], []),
    Case("mlp/letter", "16-100-26, 50 epochs of 16,000", sets.letter,
         partial(perceptron, hidden=100, epochs=50), {q.accuracy: 0.015}, [SKLEARN, "PyTorch"], []),
]
# fmt: on
