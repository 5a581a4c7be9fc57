"""Discrete models beside the plain ways to fit them. Our times include the certificate."""

from harness import arguments, best_time, peak_memory, show  # isort: skip

import itertools

import cvxpy as cp
import numpy as np
from scipy.optimize import minimize

import cvxgrad as cg


def answers(n, p, correlation=0.4):
    """Right and wrong answers that share one ability."""
    rng = np.random.default_rng(p)
    ability = np.sqrt(correlation) * rng.normal(size=(n, 1))
    noise = np.sqrt(1 - correlation) * rng.normal(size=(n, p))
    return (ability + noise > rng.uniform(-0.8, 0.8, size=p)).astype(np.int8)


def sixteen_items(data):
    yield "simulated", answers(1250, 16)
    if data and (data / "ability.csv").exists():
        rows = np.genfromtxt(data / "ability.csv", delimiter=",", skip_header=1)
        yield "ability", rows[~np.isnan(rows).any(axis=1)].astype(np.int8)


def lbfgsb(items, tol=1e-7):
    """The ferromagnetic fit on the full design matrix, stopped at the certificate's tolerance."""
    p = items.shape[1]
    i, j = np.triu_indices(p, k=1)

    def statistics(spins):
        return np.hstack([spins, spins[:, i] * spins[:, j]])

    design = statistics(2.0 * np.indices((2,) * p).reshape(p, -1).T - 1)
    observed = statistics(2.0 * items - 1).mean(axis=0)

    def loss(theta):
        energies = design @ theta
        weights = np.exp(energies - energies.max())
        value = energies.max() + np.log(weights.sum()) - observed @ theta
        return value, weights @ design / weights.sum() - observed

    bounds = [(None, None)] * p + [(0, None)] * len(i)
    options = {"ftol": 0, "gtol": tol, "maxiter": 10_000}
    start = np.zeros(len(observed))
    return -minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).fun


def clarabel(items):
    """The MTP2 table as one would first write it: every adjacent minor is a constraint."""
    p = items.shape[1]
    shares = np.bincount(items @ 2 ** np.arange(p), minlength=2**p) / len(items)
    cells = np.arange(2**p)
    theta = cp.Variable(2**p)
    minors = []
    for a, b in itertools.combinations(2 ** np.arange(p), 2):
        low = cells[cells & (a | b) == 0]
        minors.append(theta[low] + theta[low + a + b] >= theta[low + a] + theta[low + b])
    problem = cp.Problem(cp.Maximize(shares @ theta), [cp.log_sum_exp(theta) <= 0, *minors])
    return problem.solve(solver="CLARABEL")


def side_by_side(name, model, peer, items):
    ours, fit = best_time(lambda: model.fit(items))
    theirs, value = best_time(lambda: peer(items))
    return name, ours, theirs, theirs / ours, f"{fit.objective - value:.1e}"


def alone(model, items):
    seconds, fit = best_time(lambda: model.fit(items))
    return *items.shape, seconds, f"{fit.certificate.gap:.1e}"


def ising(data):
    rows = (side_by_side(name, cg.Ising(), lbfgsb, x) for name, x in sixteen_items(data))
    show("Exact Ising, 16 items", ["data", "ours, s", "L-BFGS-B, s", "ratio", "our gain"], rows)


def memory(data):
    items = answers(5000, 22)
    row = (*alone(cg.Ising(), items), peak_memory(lambda: cg.Ising().fit(items)) / 1e6)
    show("Exact Ising, 22 items", ["rows", "items", "seconds", "gap", "peak MB"], [row])


def pseudo(data):
    model = cg.Ising(method="pseudo")
    rows = (alone(model, answers(n, p)) for n, p in [(1000, 50), (2000, 200), (5000, 200)])
    show("Ising by pseudo-likelihood", ["rows", "items", "seconds", "gap"], rows)


def ring(data):
    """Mean counts over 40 samples, of the ring's 12 edges and the 54 absent ones."""
    spins = 2 * np.indices((2,) * 12).reshape(12, -1).T - 1
    true = {(j, j + 1) for j in range(11)} | {(0, 11)}
    choices = {
        "no penalty": cg.Ising().fit,
        "path, free": lambda x: cg.penalty_path(cg.Ising(False, method="pseudo"), x).best,
        "path, positive": lambda x: cg.penalty_path(cg.Ising(method="pseudo"), x).best,
    }

    def found(coupling, name):
        weights = np.exp(coupling * (spins * np.roll(spins, 1, axis=1)).sum(axis=1))
        samples = np.random.default_rng(0).choice(spins, (40, 1000), p=weights / weights.sum())
        graphs = [set(choices[name](x).edges) for x in samples]
        return coupling, name, *np.mean([(len(g & true), len(g - true)) for g in graphs], axis=0)

    rows = itertools.starmap(found, itertools.product((0.15, 0.3, 0.5), choices))
    show("A ring of 12, 1,000 rows", ["coupling", "fit", "true edges", "false edges"], rows)


def table(data):
    model = cg.DiscreteMTP2()
    rows = (side_by_side(name, model, clarabel, x[:, :10]) for name, x in sixteen_items(data))
    show("MTP2 table, 10 items", ["data", "ours, s", "Clarabel, s", "ratio", "our gain"], rows)


def large_table(data):
    rows = ((name, *alone(cg.DiscreteMTP2(), x[:, :12])) for name, x in sixteen_items(data))
    show("MTP2 table, 12 items", ["data", "rows", "items", "seconds", "gap"], rows)


def check(data):
    heights = np.indices((2,) * 20, dtype=np.int8).sum(axis=0)
    tables = {
        "MTP2 probabilities": np.exp(0.02 * heights**2),
        "counts that all tie": 2**heights,
        "random counts": np.random.default_rng(0).integers(1, 1000, heights.shape),
    }

    def timed(name, cells):
        seconds, verdict = best_time(lambda: cg.check_mtp2(cg.Counts(cells)))
        return name, seconds, f"{verdict.checked:,}", f"{verdict.violated:,}"

    rows = itertools.starmap(timed, tables.items())
    show("check_mtp2, 2^20 cells", ["table", "seconds", "inequalities", "violated"], rows)


PARTS = {part.__name__: part for part in (ising, memory, pseudo, ring, table, large_table, check)}

if __name__ == "__main__":
    options = arguments(__doc__, PARTS)
    for part in options.parts:
        PARTS[part](options.data)
