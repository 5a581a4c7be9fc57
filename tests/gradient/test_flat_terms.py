"""No dual bound is false, however flat or nearly dependent the terms are.

The second method knows what the check does not: each model here is a well-conditioned one in
disguise, whose maximum scipy finds from formulas of its own.
"""

import numpy as np
import pytest
from scipy import optimize, special, stats

import cvxgrad as cg

BASE = cg.Quadratic() + cg.Linear()


def attempt(model, rows):
    try:
        return model.fit(rows)
    except cg.NotCertifiedError as error:
        return error.fit


def best_with(x, slopes, bends):
    """The maximum over g = kx + b + θ slopes, with θ ≥ 0 and k above the floor."""
    slopes, bends = slopes / bends.max(), bends / bends.max()

    def loss(p):
        k, b, theta = p
        return -np.mean(stats.norm.logpdf(k * x + b + theta * slopes) + np.log(k + theta * bends))

    return -optimize.minimize(loss, [1, 0, 0.1], bounds=[(0.01, None), (None, None), (0, None)]).fun


def disguised(kind, x, distance):
    """A term, with the slopes and bends of its atom less their affine part, to full precision."""
    if kind == "radial":  # With u = (x/s)², the map is x (1 + u)^(1/2).
        scale = np.exp(distance / 2)
        u = (x / scale) ** 2
        excess = np.expm1(np.log1p(u) / 2)
        return cg.Radial(scale, power=3), x * excess, excess + u / np.sqrt(1 + u)
    if kind == "logcosh":  # tanh t = 2 expit(2t) − 1
        tail = special.expit(2 * (x - distance))
        return cg.Ridge([[1.0]], "logcosh", distance), tail, 2 * tail * (1 - tail)
    side = 1 if kind == "flat softplus" else -1  # expit t = 1 − expit(−t)
    tail = special.expit(side * x - distance)
    return cg.Ridge([[1.0]], "softplus", side * distance), side * tail, tail * (1 - tail)


@pytest.mark.parametrize("kind", ["logcosh", "flat softplus", "straight softplus", "radial"])
@pytest.mark.parametrize("seed", range(15))
def test_no_feasible_point_beats_the_dual_bound(kind, seed):
    rng = np.random.default_rng(seed)
    x = stats.zscore(rng.beta(*rng.uniform(0.7, 3, 2), size=200))
    term, slopes, bends = disguised(kind, x, rng.uniform(2, 26 if kind == "radial" else 45))
    model, plain = cg.GModel(BASE + term), cg.GModel(BASE).fit(x)
    if seed % 3 == 0:
        model = model.subject_to(lambda p: [p["quadratic"] <= 5])
    best = best_with(x, slopes, bends)
    assert attempt(model, x).certificate.dual >= best - 1e-9
    assert model.certify(x, **plain.params, **{term.label: [0.0]}).dual >= best - 1e-9


def test_a_term_that_is_linear_to_eleven_digits_is_refused_with_the_cause():
    rows = np.random.default_rng(1).uniform(size=(500, 1))
    with pytest.raises(cg.NotCertifiedError, match=r"ridge\[0\].*double precision") as error:
        cg.GModel(BASE + cg.Ridge([[1.0]], "logcosh", offsets=[13.75])).fit(rows)
    assert error.value.fit.certificate.dual >= -1.38844
    near = cg.GModel(BASE + cg.Ridge([[1.0]], "logcosh", offsets=[6])).fit(rows)
    assert near.objective == pytest.approx(-1.38844, abs=1e-4)


@pytest.mark.parametrize(
    "penalty",
    [
        cg.LassoPenalty(1e-3, "ridge"),
        cg.RidgePenalty(1e-3, "ridge"),
        cg.GroupPenalty(1e-3, "ridge", groups=range(40)),
    ],
    ids=lambda penalty: type(penalty).__name__,
)
def test_a_penalty_makes_nearly_dependent_atoms_provable(penalty):
    x = np.random.default_rng(0).gamma(3, size=300)
    atoms = cg.Ridge(np.ones((40, 1)) / 2, "arctan", np.linspace(-2, 2, 40))
    fit = cg.GModel(BASE + atoms).penalized(penalty).fit(x)
    assert fit.objective > cg.GModel(BASE).fit(x).objective + 0.01


@pytest.mark.parametrize("w", [1e-4, 1e-7, 1e-13])
@pytest.mark.parametrize("kind", ["cos", "logcosh", "softplus", "radial"])
def test_an_atom_that_is_quadratic_to_rounding_is_no_overlap(kind, w):
    """Less its quadratic part, each of these atoms is a multiple of x⁴ on the rows."""
    x = stats.zscore(np.random.default_rng(0).uniform(size=200))
    term = cg.Radial(1 / w, power=3) if kind == "radial" else cg.Ridge([[w]], kind, domain="free")
    best = best_with(x, x**3, 3 * x**2)
    assert attempt(cg.GModel(BASE + term), x).certificate.dual >= best - 1e-6


@pytest.mark.parametrize(
    "term",
    [cg.Radial(1.0, power=2), cg.Spline(places=[[8, 9]]), cg.Fixed(cg.Quadratic().at([[2.0]]))],
    ids=lambda term: term.label,
)
def test_an_atom_that_is_quadratic_exactly_is_an_overlap(term):
    x = np.random.default_rng(0).uniform(size=200)
    assert cg.GModel(BASE + term).fit(x).objective == pytest.approx(
        cg.GModel(BASE).fit(x).objective
    )


@pytest.mark.parametrize(
    "penalty", [cg.LassoPenalty(5e-8, "ridge"), cg.RidgePenalty(1e-14, "ridge")]
)
def test_a_slight_penalty_along_an_overlap_does_not_lower_the_bound(penalty):
    x = np.random.default_rng(0).gamma(4, size=150)
    model = cg.GModel(BASE + cg.Ridge([[1.0]], "square")).penalized(penalty)
    certificate = model.certify(x, quadratic=[[1 - 1e5]], linear=[0], ridge=[1e5])
    assert certificate.dual >= cg.GModel(BASE).fit(x).objective - 1e-9


def test_a_slight_reward_along_an_overlap_has_no_bound():
    x = np.random.default_rng(0).gamma(4, size=150)
    model = cg.GModel(BASE + cg.Ridge([[1.0]], "square")).penalized(lambda p: -5e-8 * p["ridge"][0])
    with pytest.raises((cg.NoMLEError, cg.NotCertifiedError)):
        model.fit(x)
