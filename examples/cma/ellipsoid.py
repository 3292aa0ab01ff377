import numpy as np

from pytest_rsibench.suites.objective import from_objective

DIMENSION = 5
WEIGHTS = np.logspace(0, 6, DIMENSION)


def ellipsoid(x):
    return WEIGHTS @ (x - 1) ** 2


suite = from_objective(
    ellipsoid, name="ellipsoid-v1", dimension=DIMENSION, worst=1e8, target=1e-8, log=True
)
