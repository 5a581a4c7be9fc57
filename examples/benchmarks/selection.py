"""The Gaussian searches beside the plain way to the same answer, which uses the same solver."""

from harness import arguments, best_time, show  # isort: skip

import itertools

import numpy as np

import cvxgrad as cg
from cvxgrad.gaussian.bounds import Bounds
from cvxgrad.gaussian.selection.neighbours import Graph
from cvxgrad.gaussian.solver.native import solve
from cvxgrad.graphs.edges import adjacency


def factor_rows(n, p, factors):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, factors)) @ rng.normal(size=(factors, p)) + rng.normal(size=(n, p))


def real(folder, *names):
    paths = [folder / f"{name}.csv" for name in names] if folder else []
    return {path.stem: cg.read_table(path) for path in paths if path.exists()}


def refit_every_candidate(sample):
    """Stepwise BIC from the tree, with a warm-started refit of each neighbour at each step."""
    R, price = sample.correlation(), np.log(sample.n) / sample.n
    mask = adjacency(cg.ChowLiu().fit(sample).edges, sample.names) | np.eye(sample.p, dtype=bool)
    graph = Graph.fitted(R, mask)
    while True:
        candidates = [graph]
        for i, j in itertools.combinations(range(sample.p), 2):
            mask = graph.mask.copy()
            mask[i, j] = mask[j, i] = not mask[i, j]
            candidates.append(Graph.fitted(R, mask, graph.precision))
        best = max(candidates, key=lambda each: each.objective - price * each.mask.sum() / 2)
        if best is graph:
            return graph.objective
        graph = best


def enumerate_signs(sample):
    R, bounds = sample.correlation(), Bounds.uniform(sample.p, 0.0, np.inf)
    choices = ((1, *rest) for rest in itertools.product((1, -1), repeat=sample.p - 1))
    return max(solve(R * np.outer(signs, signs), bounds).objective for signs in choices)


def race(label, ours, plain):
    """Both return an objective, so that the table shows whether they agree."""
    ours()
    (our_time, found), (plain_time, expected) = best_time(ours), best_time(plain)
    return label, our_time, plain_time, plain_time / our_time, abs(found - expected)


def stepwise(folder):
    cases = {"3 factors, p = 15": factor_rows(250, 15, 3)} | real(
        folder, "bodyfat241", "personality"
    )
    for label, rows in cases.items():
        S = cg.Covariance.from_rows(rows)
        yield race(
            label, lambda S=S: cg.stepwise(S).objective, lambda S=S: refit_every_candidate(S)
        )


def signs(folder):
    cases = {
        "3 factors, p = 12": factor_rows(250, 12, 3),
        "noise, p = 12": factor_rows(250, 12, 0),
        "noise, n = 4, p = 12": factor_rows(4, 12, 0),
    }
    for label, rows in (cases | real(folder, "decathlon_2004")).items():
        S = cg.Covariance.from_rows(rows)
        yield race(
            label, lambda S=S: cg.SignedMTP2().fit(S).objective, lambda S=S: enumerate_signs(S)
        )


def path(folder):
    cases = {"3 factors, p = 100": factor_rows(250, 100, 3)} | real(folder, "personality")
    alphas = np.geomspace(0.8, 0.02, 30)
    for (label, rows), model in itertools.product(cases.items(), (cg.GraphicalLasso, cg.MTP2)):
        S = cg.Covariance.from_rows(rows)
        yield race(
            f"{label}, {model.__name__}",
            lambda S=S, model=model: cg.penalty_path(model(), S, alphas).fits[-1].objective,
            lambda S=S, model=model: [model(alpha).fit(S) for alpha in alphas][-1].objective,
        )


PARTS = {
    "stepwise": (stepwise, "Stepwise BIC, against refitting every candidate"),
    "signs": (signs, "The best signs, against fitting every choice"),
    "path": (path, "A path of 30 penalties, against cold starts"),
}

if __name__ == "__main__":
    options = arguments(__doc__, PARTS)
    for part in options.parts:
        rows, title = PARTS[part]
        show(
            title, ("data", "seconds", "plain", "ratio", "objectives differ by"), rows(options.data)
        )
