"""Awkward rows, and facts about them computed without the package."""

from dataclasses import dataclass, field, replace

import numpy as np

EPS = np.finfo(float).eps


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def chance(rng, probability):
    return rng.random() < probability


def power(rng, low, high):
    """10 to a uniform power."""
    return float(10 ** rng.uniform(low, high))


def some_pairs(rng, p):
    """A random graph, as a symmetric mask and as a list of edges."""
    upper = np.triu(rng.random((p, p)) < pick(rng, 0.2, 0.5, 0.8, 1), 1)
    return upper | upper.T, [tuple(edge) for edge in np.argwhere(upper).tolist()]


@dataclass(frozen=True)
class Rows:
    """`values` (n, p) with NaN for missing cells, their weights, and what was done to them."""

    values: np.ndarray
    weights: np.ndarray | None = None
    traits: tuple[str, ...] = field(default=())

    def __str__(self):
        return f"{len(self.values)} x {self.p} {' '.join(self.traits)}"

    @property
    def p(self):
        return self.values.shape[1]

    @property
    def frequencies(self):
        return np.ones(len(self.values)) if self.weights is None else self.weights

    def among(self, columns):
        """These columns, in the rows that have a weight and observe them all."""
        values = self.values[:, list(columns)]
        kept = ~np.isnan(values).any(axis=1) & (self.frequencies > 0)
        return Rows(values[kept], self.frequencies[kept])

    def centred(self, mean=None):
        """Z in extended precision, with ZᵀZ the covariance about `mean` or the rows' own."""
        x, shares = self.values.astype(np.longdouble), self.frequencies.astype(np.longdouble)
        shares /= shares.sum()
        x -= x[shares.argmax()] if mean is None else mean
        return (x - shares @ x if mean is None else x) * np.sqrt(shares)[:, None]

    def deviations(self, mean=None):
        return np.sqrt((self.centred(mean) ** 2).sum(axis=0))

    def correlation(self, mean=None):
        z = self.centred(mean) / self.deviations(mean)
        return z.T @ z

    def is_constant(self, j, mean=None):
        """Whether column j varies by no more than a few units in its last place."""
        column = self.among([j])
        if not len(column.values):
            return True
        return column.deviations(mean)[0] <= 8 * EPS * np.abs(column.values).max()

    def flatness(self, mean=None):
        """The least eigenvalue of the correlations: 0 if the rows lie in a hyperplane."""
        if len(self.values) < self.p or any(self.is_constant(j, mean) for j in range(self.p)):
            return 0.0
        z = self.centred(mean) / self.deviations(mean)
        return np.linalg.svd(z.astype(float), compute_uv=False)[-1] ** 2


def row_count(rng, p, most):
    """From 1 up: often about p, and otherwise spread on a log scale."""
    if chance(rng, 0.25):
        return int(rng.integers(1, p + 4))
    return int(power(rng, np.log10(min(p + 2, most)), np.log10(most)))


def real_rows(rng, n, p):
    """Rows of some law, with each kind of damage done by chance."""
    law = pick(rng, _independent, _factor, _mixed, _walk, _skewed, _heavy, _clusters)
    x, traits = law(rng, n, p), [law.__name__[1:]]
    for damage in (_ties, _copied_rows, _near_copy, _combination, _outliers, _shift, _units):
        if chance(rng, 0.4 if damage is _units else 0.15):
            traits.append(f"{damage.__name__[1:]}({damage(rng, x):.0e})")
    if chance(rng, 0.02):
        x[:, rng.integers(p)] = pick(rng, 0.0, 0.1, 1e9 / 3)
        traits.append("constant")
    return weighted(rng, Rows(x, None, tuple(traits)))


def item_rows(rng, n, levels):
    """Answers 0, 1, ... that follow one trait, weakly or almost surely."""
    p = len(levels)
    loadings = pick(rng, 0, 0.5, 1, 2, 5) * rng.choice([1, -1], p, p=[0.8, 0.2])
    trait = rng.normal(size=(n, 1)) * loadings + rng.normal(size=(n, p))
    trait = trait / np.hypot(loadings, 1) + pick(rng, 0, 0.5, 1.5) * rng.normal(size=p)
    x = np.clip(np.floor(trait + np.divide(levels, 2)), 0, np.subtract(levels, 1))
    traits = ()
    if chance(rng, 0.15):
        kept = rng.random(n) < pick(rng, 0, 2 / n, 0.05)
        x[:, -1], traits = np.where(kept, x[:, -1], np.minimum(x[:, 0], levels[-1] - 1)), ("copy",)
    return weighted(rng, Rows(x, None, traits))


def weighted(rng, rows):
    n = len(rows.values)
    kinds = {
        "counts": lambda: rng.integers(0, 5, n).astype(float),
        "fractions": lambda: rng.uniform(0.5, 2, n),
        "uneven": lambda: np.ceil(10 ** rng.uniform(0, 6, n)),
        "huge": lambda: rng.integers(1, 5, n) * 1e12,
    }
    if chance(rng, 0.75):
        return rows
    kind = pick(rng, *kinds)
    return replace(rows, weights=kinds[kind](), traits=(*rows.traits, f"weights({kind})"))


def with_gaps(rng, rows):
    share = pick(rng, 0.02, 0.1, 0.3)
    values = np.where(rng.random(rows.values.shape) < share, np.nan, rows.values)
    return replace(rows, values=values, traits=(*rows.traits, f"gaps({share})"))


def _independent(rng, n, p):
    return rng.normal(size=(n, p))


def _factor(rng, n, p):
    return rng.normal(size=(n, 1)) + power(rng, -2, 0.5) * rng.normal(size=(n, p))


def _mixed(rng, n, p):
    return rng.normal(size=(n, p)) @ rng.normal(size=(p, p))


def _walk(rng, n, p):
    x = rng.normal(size=(n, p))
    for _ in range(pick(rng, 1, 1, 2, 3)):
        x = x.cumsum(axis=1)
    return x


def _skewed(rng, n, p):
    return np.exp(pick(rng, 0.3, 1) * (rng.normal(size=(n, 1)) + rng.normal(size=(n, p))))


def _heavy(rng, n, p):
    return rng.standard_t(pick(rng, 1, 3), size=(n, p))


def _clusters(rng, n, p):
    return power(rng, 0, 2) * rng.normal(size=(3, p))[rng.integers(3, size=n)] + _mixed(rng, n, p)


# Each kind of damage changes x in place, and returns its size.


def _ties(rng, x):
    step, columns = pick(rng, 0.1, 1, 3), rng.random(x.shape[1]) < 0.7
    x[:, columns] = np.maximum(np.round(x[:, columns] / step), pick(rng, 0, -np.inf))
    return step


def _copied_rows(rng, x):
    noise = pick(rng, 0, 1e-12, 1e-6)
    x[:] = x[rng.integers(len(x) // 2 + 1, size=len(x))] + noise * rng.normal(size=x.shape)
    return noise


def _near_copy(rng, x):
    noise = pick(rng, 0, power(rng, -10, -1), power(rng, -5, -1))
    x[:, -1] = pick(rng, 1, -1, 2.54) * x[:, 0] + noise * rng.normal(size=len(x))
    return noise


def _combination(rng, x):
    noise = pick(rng, 0, power(rng, -10, -1), power(rng, -5, -1))
    x[:, 0] = x[:, 1:4].sum(axis=1) + noise * rng.normal(size=len(x))
    return noise


def _outliers(rng, x):
    size, columns = power(rng, 1, 8), rng.random(x.shape[1]) < pick(rng, 0.3, 1)
    for row in rng.integers(len(x), size=pick(rng, 1, 1, 3)):
        x[row, columns] += size * rng.normal(size=columns.sum())
    return size


def _shift(rng, x):
    size = power(rng, 1, 12)
    x += size * rng.normal(size=x.shape[1])
    return size


def _units(rng, x):
    digits = pick(rng, 2, 2, 8, 8, 30, 100, 160)
    x *= 10 ** rng.uniform(-digits, digits, size=pick(rng, 1, x.shape[1]))
    return 10.0**digits
