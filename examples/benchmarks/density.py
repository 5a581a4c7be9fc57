"""AutoDensity beside other density estimators: held-out likelihood, and speed.

    python examples/benchmarks/density.py [PART ...] [--data FOLDER]

The parts `shared`, `maps` and `speed` read FOLDER/density/*.npz. Each file has `train` and `test`
rows, and under `peer_NAME` a peer's log-density at each test row. `generated` needs scikit-learn,
and `speed` needs zuko. `growth` and `sampling` need nothing.
"""

import time

from harness import arguments, best_time, geometric_mean, show

# isort: split
import numpy as np

import cvxgrad as cg

TEST_ROWS = 5000
CHAINED_ROWS = 2000  # Chains of full maps take minutes on more.


def clusters(rng, n, m, count=8):
    """Separated normal clusters, of unequal weights, sizes and shapes."""
    labels = rng.choice(count, n, p=rng.dirichlet(np.full(count, 5)))
    rows = rng.standard_normal((n, m))
    for k in range(count):
        axes = np.linalg.qr(rng.standard_normal((m, m)))[0]
        rows[labels == k] = rows[labels == k] * rng.uniform(0.2, 1.5, m) @ axes + rng.normal(
            0, 8, m
        )
    return rows


def hidden_clusters(rng, n, m):
    """Clusters in two columns, and noise in the rest."""
    return np.column_stack([clusters(rng, n, 2, 5), rng.standard_normal((n, m - 2))])


def checkerboard(rng, n, m):
    x = rng.uniform(0, 4, n)
    return np.column_stack([x, rng.random(n) + 2 * rng.integers(2, size=n) + np.floor(x) % 2])


def slanted_box(rng, n, m):
    return rng.random((n, m)) @ rng.standard_normal((m, m))


def simplex(rng, n, m):
    return rng.dirichlet(np.ones(m + 1), n)[:, :m]


def lognormal(rng, n, m):
    normal = (rng.standard_normal((n, m)) + rng.standard_normal((n, 1))) / np.sqrt(2)
    return np.exp(normal * rng.uniform(0.3, 1.2, m))


def skewed_clusters(rng, n, m):
    return np.exp(clusters(rng, n, m, 4) / 8)


def normal(rng, n, m):
    return rng.standard_normal((n, m)) @ rng.standard_normal((m, m))


GENERATED = [
    (clusters, 100, 2),
    (clusters, 1000, 10),
    (clusters, 5000, 30),
    (clusters, 100_000, 5),
    (hidden_clusters, 2000, 20),
    (checkerboard, 5000, 2),
    (slanted_box, 2000, 5),
    (simplex, 300, 3),
    (simplex, 20_000, 10),
    (lognormal, 100, 4),
    (lognormal, 5000, 30),
    (skewed_clusters, 3000, 6),
    (normal, 1000, 10),
]


def fitted(rows):
    return cg.AutoDensity(rng=0, progress=False).fit(rows)


def timed(call, *arguments):
    began = time.perf_counter()
    result = call(*arguments)
    return time.perf_counter() - began, result


def split(maker, n, m):
    rows = maker(np.random.default_rng(2), n + TEST_ROWS, m)
    return rows[:n], rows[n:]


def lead(ours, theirs):
    """The mean of the paired differences, and its standard error."""
    leads = ours - theirs
    return f"{leads.mean():+.3f} ± {leads.std(ddof=1) / np.sqrt(len(leads)):.3f}"


def real_sets(folder):
    files = sorted((folder / "density").glob("*.npz")) if folder else []
    return {file.stem: dict(np.load(file)) for file in files}


def shared(folder):
    rows, means = [], {}
    for name, arrays in real_sets(folder).items():
        peers = {key[5:]: value for key, value in arrays.items() if key.startswith("peer_")}
        ours = fitted(arrays["train"]).logpdf(arrays["test"])
        best = max(peers, key=lambda peer: peers[peer].mean())
        rows.append((name, f"{ours.mean():.3f}", best, lead(ours, peers[best])))
        for method, scores in {"AutoDensity": ours, **peers}.items():
            means.setdefault(method, []).append(scores.mean())
    if not rows:
        print("\nSkipped the shared sets: pass --data.")
        return
    show("Mean held-out log-density", ("set", "AutoDensity", "best peer", "lead"), rows)
    averages = [(method, f"{np.mean(scores):.3f}") for method, scores in means.items()]
    show("Average over the sets", ("method", "score"), averages)


def maps(folder):
    """What certified gradient maps give alone, with the normal reference."""

    def cells(arrays, layers):
        if layers > 1 and len(arrays["train"]) > CHAINED_ROWS:
            return "", ""
        model = cg.AutoDensity(layers, rng=0, progress=False)
        seconds, fit = timed(model.fit, arrays["train"])
        return f"{fit.logpdf(arrays['test']).mean():.3f}", seconds

    rows = ((name, *cells(each, 1), *cells(each, 3)) for name, each in real_sets(folder).items())
    header = ("set", "layers=1", "seconds", "layers=3", "seconds")
    show("Mean held-out log-density of gradient maps alone", header, rows)


def mixture_by_bic(rows):
    from sklearn.mixture import GaussianMixture

    mixtures = (GaussianMixture(count, random_state=0).fit(rows) for count in range(1, 21))
    return min(mixtures, key=lambda mixture: mixture.bic(rows))


def generated(folder):
    def rows():
        for maker, n, m in GENERATED:
            train, test = split(maker, n, m)
            (ours, fit), (theirs, peer) = timed(fitted, train), timed(mixture_by_bic, train)
            yield (
                maker.__name__,
                n,
                m,
                lead(fit.logpdf(test), peer.score_samples(test)),
                ours,
                theirs,
            )

    header = ("set", "rows", "columns", "lead, nats", "AutoDensity, s", "mixture, s")
    show("Against scikit-learn's mixture, 1 to 20 parts by BIC", header, rows())


def spline_flow(rows, batch=256, patience=20):
    """zuko's NSF: 3 transforms of two 64-unit layers, Adam at 1e-3, stopped early on a fifth."""
    import torch
    import zuko

    torch.manual_seed(0)
    rows = torch.tensor((rows - rows.mean(axis=0)) / rows.std(axis=0), dtype=torch.float32)
    held, train = rows[torch.randperm(len(rows))].tensor_split([len(rows) // 5])
    flow = zuko.flows.NSF(rows.shape[1], transforms=3, hidden_features=(64, 64))
    optimizer = torch.optim.Adam(flow.parameters(), lr=1e-3)
    record, waited = -np.inf, 0
    while waited < patience:
        for some in train[torch.randperm(len(train))].split(batch):
            optimizer.zero_grad()
            (-flow().log_prob(some).mean()).backward()
            optimizer.step()
        with torch.no_grad():
            score = flow().log_prob(held).mean().item()
        record, waited = (score, 0) if score > record else (record, waited + 1)


def speed(folder):
    sets = {name: arrays["train"] for name, arrays in real_sets(folder).items()}
    sets = sets or {maker.__name__: split(maker, n, m)[0] for maker, n, m in GENERATED if n <= 2000}
    for method in (fitted, spline_flow):  # Neither pays for its imports.
        method(split(lognormal, 50, 2)[0])
    ratios = []

    def rows():
        for name, train in sets.items():
            ours, theirs = timed(fitted, train)[0], timed(spline_flow, train)[0]
            ratios.append(theirs / ours)
            yield name, ours, theirs, ratios[-1]
        yield "geometric mean", "", "", geometric_mean(ratios)

    show("Time to fit", ("set", "AutoDensity, s", "NSF, s", "ratio"), rows())


def growth(folder):
    def rows():
        for n in (1000, 10_000, 100_000):
            seconds = timed(fitted, split(skewed_clusters, n, 6)[0])[0]
            yield n, seconds, 1000 * seconds / n

    show("Growth, on six columns", ("rows", "seconds", "per 1,000 rows"), rows())


def sampling(folder, draws=100_000):
    def costs(maker, m, layers):
        fit = cg.AutoDensity(layers, rng=0, progress=False).fit(split(maker, 1000, m)[0])
        drawing, rows = best_time(lambda: fit.sample(draws, 0))
        scoring, _ = best_time(lambda: fit.logpdf(rows))
        return maker.__name__, m, layers or "default", drawing, scoring, drawing / scoring

    cases = [
        (clusters, 10, None),
        (lognormal, 10, None),
        (slanted_box, 5, None),
        (clusters, 2, 1),
        (lognormal, 4, 1),
    ]
    header = ("set", "columns", "layers", "sample, s", "logpdf, s", "ratio")
    show(f"{draws:,} draws", header, (costs(*case) for case in cases))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (shared, maps, generated, speed, growth, sampling)}
    options = arguments(__doc__.splitlines()[0], parts)
    for name in options.parts:
        parts[name](options.data)
