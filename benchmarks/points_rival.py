"""Fit FasterRisk to one split, in its own environment: `python points_rival.py SPLIT.npz CONDITIONS`.

It makes its conditions with its own binariser, and keeps every default. It is given no test labels.
"""

import json
import sys
import time

import numpy as np
import pandas as pd
from fasterrisk.binarization_util import BinBinarizer
from fasterrisk.fasterrisk import RiskScoreOptimizer


def main(path: str, conditions: int) -> None:
    split = np.load(path)
    train, test = (pd.DataFrame(split[name]).add_prefix("x") for name in ("train", "test"))
    began = time.process_time()
    binariser = BinBinarizer()
    flags = binariser.fit_transform(train)[0].to_numpy(float)
    optimiser = RiskScoreOptimizer(flags, 2.0 * split["labels"] - 1, conditions)
    optimiser.optimize()
    multiplier, intercept, points = optimiser.get_models(0)
    seconds = time.process_time() - began
    log_odds = (intercept + binariser.transform(test)[0].to_numpy(float) @ points) / multiplier
    print(json.dumps({"seconds": seconds, "probability": (1 / (1 + np.exp(-log_odds))).tolist()}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
