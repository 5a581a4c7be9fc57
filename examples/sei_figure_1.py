"""Figure 1 of Sei's "Gradient modeling for multivariate quantitative data".

No two columns are correlated, yet the sign of the third decides how the first two are. The figure
goes to sei_figure_1.png.
"""

import matplotlib.pyplot as plt
import numpy as np

import cvxgrad as cg

EPSILONS = np.linspace(0, 0.35, 8)
SEI = cg.GModel(cg.Quadratic() + cg.ThreeWay())
rng = np.random.default_rng(0)


def draw(epsilon, n):
    return SEI.distribution(quadratic=np.eye(3), three_way=epsilon).sample(n, rng)


def parts(x):
    return {"all rows": x, "$x_3 \\geq 0$": x[x[:, 2] >= 0], "$x_3 < 0$": x[x[:, 2] < 0]}


figure, axes = plt.subplot_mosaic("aabbcc;dddeee", figsize=(10, 7.5), layout="constrained")
for key, (label, x) in zip("abc", parts(draw(0.35, 1000)).items(), strict=True):
    axes[key].scatter(x[:, 0], x[:, 1], s=6)
    axes[key].set(title=f"({key}) ε = 0.35, {label}", xlabel="$x_1$", ylabel="$x_2$")
    axes[key].set(xlim=(-4, 4), ylim=(-4, 4), aspect="equal")

samples = [draw(epsilon, 10_000) for epsilon in EPSILONS]
centred = np.array([x - x.mean(axis=0) for x in samples])
for label, columns in {"$\\kappa_{123}$": [0, 1, 2], "$\\kappa_{112}$": [0, 0, 1]}.items():
    products = centred[:, :, columns].prod(axis=2)
    errors = 1.96 * products.std(axis=1) / np.sqrt(products.shape[1])
    axes["d"].errorbar(EPSILONS, products.mean(axis=1), errors, fmt="o", capsize=3, label=label)
axes["d"].plot(EPSILONS, 1.237 * EPSILONS, color="grey", label="1.237 ε")
axes["d"].set(title="(d) Third cumulants, with 95% intervals", xlabel="ε")
axes["d"].legend()

for label in parts(samples[0]):
    correlations = [np.corrcoef(parts(x)[label].T)[0, 1] for x in samples]
    axes["e"].plot(EPSILONS, correlations, "o-", label=label)
axes["e"].set(title="(e) The correlation of $x_1$ and $x_2$", xlabel="ε")
axes["e"].legend()
figure.savefig("sei_figure_1.png")

slope = EPSILONS @ centred.prod(axis=2).mean(axis=1) / (EPSILONS @ EPSILONS)
print(f"The third cumulant is about {slope:.2f} times epsilon; the limit at 0 is 1.237.")
