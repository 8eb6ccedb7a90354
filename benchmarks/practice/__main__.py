"""Learn the shipped prior again, and test it on each field in turn: python -m benchmarks.practice"""

import json
import re

import numpy as np

from benchmarks.practice import functions
from benchmarks.practice.fields import FIELDS
from compose.agents.imitation import Choice, learn_weights, surprise
from compose.envs.odds import Odds
from compose.envs.prior import SHIPPED, Prior


def pipelines(field):
    chains = [chain.split() for chain in re.split(r"[;\n]", FIELDS[field]) if chain.strip()]
    return [[getattr(functions, name).spec for name in chain] for chain in chains]


def choices(field, prior):
    chains = pipelines(field)
    odds = Odds(list(dict.fromkeys(step for chain in chains for step in chain)), True, [256], prior)
    return [
        Choice(odds, tuple(chain[:i][::-1][:4]), step) for chain in chains for i, step in enumerate(chain)
    ]


def learnt(fields):
    taught = [choice for field in fields for choice in choices(field, Prior())]
    return Prior(learn_weights(taught, Prior(), names=False))


def main():
    savings = []
    for field in FIELDS:
        prior = learnt(other for other in FIELDS if other != field)
        saved = surprise(choices(field, Prior())) - surprise(choices(field, prior))
        savings.append(saved / len(pipelines(field)))
        print(f"{field:22} {savings[-1]:5.2f} nats saved on a pipeline, by the other fields' prior")
    print(f"{'mean':22} {np.mean(savings):5.2f}, over {sum(len(pipelines(f)) for f in FIELDS)} pipelines")
    SHIPPED.write_text(json.dumps(learnt(FIELDS).weights, separators=(",", ":"), sort_keys=True) + "\n")


if __name__ == "__main__":
    main()
