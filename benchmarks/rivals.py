"""How each rival is fitted. Imports are local, because no one environment holds every rival."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Labels = NDArray[np.int64]

# Measured on the machine named in docs/benchmarks.md. Budgets are counts, not clocks, so a rival
# gets the same search on a busy machine as on an idle one; the report shows the time it really took.
OPERON_EVALUATIONS_A_SECOND = 280_000
OPERON_TUNED_EVALUATIONS_A_SECOND = 240_000
HROCH_ITERATIONS_A_SECOND = 170_000


@dataclass(frozen=True)
class Fitted:
    probability: Callable[[Floats], Floats]
    formula: str | None = None
    candidates: int | None = None


def _positive(estimator: Any) -> Callable[[Floats], Floats]:
    return lambda X: estimator.predict_proba(X)[:, 1]


def logistic(X: Floats, y: Labels, seed: int) -> Fitted:
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(X, y)
    # The scaler folds into the weights, so the formula has one weight a column.
    return Fitted(_positive(model), " + ".join(["b", *(f"w{i}*x{i}" for i in range(X.shape[1]))]))


def forest(X: Floats, y: Labels, seed: int) -> Fitted:
    from sklearn.ensemble import RandomForestClassifier

    return Fitted(_positive(RandomForestClassifier(300, random_state=seed).fit(X, y)))


def lightgbm(X: Floats, y: Labels, seed: int) -> Fitted:
    from lightgbm import LGBMClassifier

    # The defaults suit large tables: on 40 rows, leaves of 20 allow one split at most.
    model = LGBMClassifier(
        n_estimators=200,
        learning_rate=0.03,
        num_leaves=8,
        min_child_samples=5,
        subsample=0.7,
        subsample_freq=1,
        colsample_bytree=0.5,
        reg_lambda=1.0,
        n_jobs=1,
        verbose=-1,
        random_state=seed,
    )
    return Fitted(_positive(model.fit(X, y)))


def ebm(X: Floats, y: Labels, seed: int) -> Fitted:
    from interpret.glassbox import ExplainableBoostingClassifier

    model = ExplainableBoostingClassifier(interactions=0, n_jobs=1, random_state=seed)
    return Fitted(_positive(model.fit(X, y)))


def figs(X: Floats, y: Labels, seed: int) -> Fitted:
    from imodels import FIGSClassifier

    return Fitted(_positive(FIGSClassifier(max_rules=8, random_state=seed).fit(X, y)))


def gplearn(X: Floats, y: Labels, seed: int) -> Fitted:
    from gplearn.genetic import SymbolicClassifier
    from sklearn.preprocessing import StandardScaler

    # Its constants are drawn from [-1, 1] and never tuned, which suits only standardised columns.
    scaler = StandardScaler().fit(X)
    model = SymbolicClassifier(
        population_size=500,
        generations=15,
        function_set=("add", "sub", "mul", "div", "abs", "log", "sqrt", "min", "max"),
        parsimony_coefficient=0.002,
        random_state=seed,
    ).fit(scaler.transform(X), y)
    return Fitted(lambda rows: model.predict_proba(scaler.transform(rows))[:, 1], str(model))


def operon(
    X: Floats, y: Labels, seed: int, seconds: float, all_functions: bool = False, more: str = ""
) -> Fitted:
    """Four operators with tuned constants, or all of Compose's functions with constants left to evolve.

    `more` adds symbols, and room for the longer formulas that need them.
    """
    from pyoperon.sklearn import SymbolicRegressor
    from sklearn.linear_model import LogisticRegression

    symbols = "add,sub,mul,div,constant,variable"
    if all_functions:
        search = {
            "allowed_symbols": f"{symbols},fmin,fmax,abs,exp,log,sqrt,square{more}",
            "population_size": 1000,
        }
        rate = OPERON_EVALUATIONS_A_SECOND
    else:
        search = {"allowed_symbols": symbols, "population_size": 500, "optimizer_iterations": 5}
        rate = OPERON_TUNED_EVALUATIONS_A_SECOND
    model = SymbolicRegressor(
        **search,
        objectives=["r2", "length"],
        model_selection_criterion="bayesian_information_criterion",
        max_length=30 if more else 20,
        max_evaluations=round(seconds * rate),
        generations=1_000_000,
        uncertainty=[1.0],
        random_state=seed + 1,
    ).fit(X, 2.0 * y - 1.0)

    def output(rows: Floats) -> Floats:
        # Labels are ±1, so anything far outside them is a pole of the formula.
        values = np.nan_to_num(model.predict(rows).astype(float), nan=2 * y.mean() - 1)
        return values.clip(-5, 5)[:, None]

    # Operon only regresses: a logistic fit on its training output supplies probabilities and a cut-off.
    link = LogisticRegression(C=10.0).fit(output(X), y)
    formula = model.get_model_string(model.model_, 6).replace("^", "**")
    return Fitted(lambda rows: link.predict_proba(output(rows))[:, 1], formula)


def hroch(X: Floats, y: Labels, seed: int, seconds: float, instructions: int = 8) -> Fitted:
    from HROCH import NonlinearLogisticRegressor

    model = NonlinearLogisticRegressor(
        time_limit=0,
        iter_limit=round(seconds * HROCH_ITERATIONS_A_SECOND),
        code_settings={"min_size": instructions, "max_size": instructions, "const_size": 8},
        random_state=seed + 1,  # it reads 0 as "use the clock"
    ).fit(X, y)
    return Fitted(_positive(model), model.equation)


def minirocket(X: Floats, y: Labels, seed: int, length: int) -> Fitted:
    from aeon.classification.convolution_based import MiniRocketClassifier
    from scipy.special import expit

    model = MiniRocketClassifier(random_state=seed).fit(X.reshape(len(X), -1, length), y)

    def probability(rows: Floats) -> Floats:
        # Its own probabilities are 0 or 1, which would cost it AUC, so the ridge model's margin is used.
        return expit(model.pipeline_.decision_function(rows.reshape(len(rows), -1, length)))

    return Fitted(probability)
