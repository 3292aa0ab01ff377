from pytest_rsibench.adapters.cma import CMAES


def adaptive(seed):
    return CMAES([0.0] * 5, 0.5, seed=seed)


def fixed(seed):
    return CMAES([0.0] * 5, 0.5, seed=seed, adapt=False)
