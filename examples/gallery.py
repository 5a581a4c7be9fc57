"""Draw overview.png: an MTP2 graph, its certificate, and a density with its gradient map."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.legend import Legend

import cvxgrad as cg

rng = np.random.default_rng(3)

# Thirty variables in three groups. Each follows the one before it, and another of its group.
groups = np.repeat(["first", "second", "third"], 10)
rows = rng.standard_normal((400, 30))
for j in range(1, 30):
    first = j - j % 10
    if j > first:
        rows[:, j] += 0.55 * rows[:, j - 1] + 0.45 * rows[:, rng.integers(first, j)]
    else:
        rows[:, j] += 0.6 * rows[:, j - 4]
network = cg.MTP2().fit(rows)

# Exact draws from a g-model with three lobes, and the same model fitted to them.
angles = np.radians([90, 210, 330])
waves = cg.Ridge(1.5 * np.column_stack([np.cos(angles), np.sin(angles)]), "sin")
model = cg.GModel(cg.Quadratic() + waves, standardize=False)
cloud = model.distribution(quadratic=np.eye(2), ridge=np.full(3, 0.26)).sample(800, rng)
density = model.fit(cloud)

figure, axes = plt.subplots(1, 5, figsize=(15, 3.65), layout="constrained")
cg.plots.graph(network, groups=groups, labels=False, ax=axes[0])
cg.plots.certificate(network, axes=axes[1:3])
cg.plots.density(density, ax=axes[3])
cg.plots.warp(density.distribution, ax=axes[4])

titles = [
    "An MTP2 graph: sparse,\nwith nothing to tune",
    "Its certificate: the\nprecision K is zero ...",
    "... wherever the multiplier\nW − S is positive",
    "A g-model's density,\nfitted to the points",
    "The grid that its\ngradient map warps",
]
for ax, title in zip(axes, titles, strict=True):
    ax.set(xticks=[], yticks=[], xlabel="", ylabel="", box_aspect=1)
    ax.set_title(title, fontsize=15)
for legend in set(figure.findobj(Legend)):
    legend.set_visible(False)
for ax in axes[1:3]:
    ax.images[0].colorbar.ax.set_visible(False)
for ax in axes[3:]:
    ax.set_axis_off()
axes[3].set(xlim=(-3.4, 3.4), ylim=(-3.2, 3.6))
figure.savefig("overview.png", dpi=120, bbox_inches="tight")
