"""Figure 3 of Sei's "Gradient modeling for multivariate quantitative data", for any table.

    python examples/sei_figure_3.py results.csv

The paper's table of 50 athletes is not public. With no file, three events of 400 are drawn
from the paper's fitted potential, and the other seven are noise. The figure goes to
sei_figure_3.png.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import cvxgrad as cg


def simulated_decathlon(rng):
    sei = cg.GModel(cg.Quadratic() + cg.ThreeWay())
    three = sei.distribution(**cg.datasets.decathlon_potential()).sample(400, rng)
    names = [*cg.datasets.DECATHLON_EVENTS, *(f"noise {k}" for k in range(1, 8))]
    return cg.Table(np.hstack([three, rng.standard_normal((400, 7))]), names)


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("file", nargs="?", help="a table with a column for each event")
file = parser.parse_args().file
table = cg.read_table(file) if file else simulated_decathlon(np.random.default_rng(0))

scan = cg.scan_three_way(table, margins="raw", missing="drop")
print(scan)

figure, axes = plt.subplot_mosaic("aaabbb;ccddee", figsize=(11, 7.5), layout="constrained")
order = np.lexsort(scan.indices.T[::-1])
panels = {
    "a": ("cumulant", "Third cumulant"),
    "b": ("delta_aic", "AIC of θ ≠ 0, less that of θ = 0"),
}
for key, (name, title) in panels.items():
    values = scan.figures[name]
    axes[key].axhline(0, color="grey")
    axes[key].scatter(1 + np.arange(len(scan)), values[order], s=10)
    axes[key].scatter(1 + order.argmin(), values[0], s=90, facecolors="none", edgecolors="C3")
    axes[key].set(title=f"({key}) {title}", xlabel="triplets, in the order of the columns")

best = scan[0]
first, second, third = best.columns
x = (best.data.values - best.data.mean) / best.data.scale
sides = {"all rows": x, f"{first} > 0": x[x[:, 0] > 0], f"{first} < 0": x[x[:, 0] < 0]}
correlations = np.corrcoef(x.T)[1, 2], best.correlation_above, best.correlation_below
reach = 1.1 * np.abs(x[:, 1:]).max()
for key, (label, rows), r in zip("cde", sides.items(), correlations, strict=True):
    axes[key].scatter(rows[:, 1], rows[:, 2], s=np.clip(2000 / len(x), 1, 15))
    axes[key].set_title(f"({key}) {label}: r = {r:.3f}", parse_math=False)
    axes[key].set_xlabel(second, parse_math=False)
    axes[key].set_ylabel(third, parse_math=False)
    axes[key].set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
figure.savefig("sei_figure_3.png")
