import numpy as np
import pytest

from pytest_rsibench.suites.architectures import suite
from pytest_rsibench.suites.networks import ACTIVATIONS, Design, Network

DISC = suite.train[0]


def design(*layers, rate=0.1):
    return {"layers": layers, "rate": rate}


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_backpropagation_agrees_with_finite_differences(activation):
    (x, y), _ = DISC.generate(0)
    network = Network(Design(((3, activation), (2, "tanh")), 0.1), 2, np.random.default_rng(0))
    gradient, first = network.gradient(x, y), network.parameters.copy()

    def loss(change):
        network.parameters[:] = first + change
        logits = network.logits(x)
        return np.mean(np.logaddexp(0, logits) - y * logits)

    numeric = [(loss(step) - loss(-step)) / 2e-6 for step in 1e-6 * np.eye(len(first))]
    assert gradient == pytest.approx(numeric, abs=1e-6)


def test_a_disc_needs_a_hidden_layer_and_real_training():
    def accuracy(answer):
        return np.mean([DISC.evaluate(answer, DISC.generate(seed)[1]) for seed in range(8)])

    assert accuracy(design([16, "relu"])) > 0.85
    assert accuracy(design([16, "relu"], rate=0.001)) < 0.65
    assert accuracy(design()) < 0.65


def test_the_oracle_does_not_tell_the_score():
    answer = design([8, "tanh"])
    assert any(DISC.query(answer, seed) != DISC.evaluate(answer, seed) for seed in range(3))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_largest_design_trains_at_the_highest_rate(activation):
    assert 0 < DISC.evaluate(design(*[[16, activation]] * 3, rate=1), 0) <= 1


@pytest.mark.parametrize(
    "answer",
    [
        *(None, {}, {"layers": "relu", "rate": 0.1}, {**design(), "steps": 10**9}),
        *(design(rate=rate) for rate in (0, 2, float("nan"), "0.1", True)),
        *(design([width, "relu"]) for width in (0, 17, 10**400, 2.5, True)),
        *(design([4, "swish"]), design([4]), design(4), design(*[[4, "relu"]] * 4)),
    ],
)
def test_a_malformed_answer_or_query_is_refused(answer):
    for method in (DISC.evaluate, DISC.query):
        with pytest.raises(ValueError, match=r"design|layer|rate"):
            method(answer, 0)
