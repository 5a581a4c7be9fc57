"""Make synthetic data and find outliers with AutoDensity.

The "real" table is simulated: two kinds of engine, each with a curved relation between load and
fuel use, and a few faulty readings. The figure goes to synthetic_data.png.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import cvxgrad as cg


def engines(n, rng):
    diesel = rng.random(n) < 0.4
    load = np.where(diesel, rng.uniform(55, 100, n), rng.gamma(6, 4, n))
    fuel = np.where(diesel, 2 + load**2 / 900, 3 + load / 6) * rng.lognormal(0, 0.07, n)
    return pd.DataFrame({"load": load.round(), "fuel": fuel})


rng = np.random.default_rng(0)
real = engines(1000, rng)
fit = cg.AutoDensity(rng=0).fit(real)
print(fit.summary())

synthetic = fit.sample(len(real), rng, as_frame=True)
print(pd.concat({"real": real.describe(), "synthetic": synthetic.describe()}, axis=1).round(2))

# Each fault is ordinary in either column alone. Flag rows rarer than all but 1 draw in 1,000.
faults = pd.DataFrame({"load": [25, 45, 70, 92], "fuel": [11.5, 6.5, 11.5, 6.5]})
new = pd.concat([engines(300, rng), faults], ignore_index=True)
flagged = fit.logpdf(new) < np.quantile(fit.logpdf(fit.sample(20_000, rng)), 0.001)
print(f"\nThe faults are rows 300 to 303. Flagged:\n{new[flagged]}")

# A single gradient map orders the rows from the centre outward.
single = cg.AutoDensity(layers=1, rng=0).fit(real)

figure, axes = plt.subplots(1, 3, figsize=(13, 4), sharex=True, sharey=True, layout="constrained")
axes[0].scatter(real.load, real.fuel, s=6, label="real")
axes[0].scatter(synthetic.load, synthetic.fuel, s=6, label="synthetic")
axes[0].set(title="Synthetic rows", ylabel="fuel")
axes[1].scatter(new.load, new.fuel, s=6, color="grey", label="new rows")
axes[1].scatter(new.load[flagged], new.fuel[flagged], marker="x", color="red", label="flagged")
axes[1].set(title="Outliers by density")
axes[2].scatter(real.load, real.fuel, s=6, color="lightgrey")
for level in (0.5, 0.9, 0.99):
    axes[2].plot(*single.contour(level).T, label=f"{level:.0%}")
axes[2].set(title="Quantile contours of one gradient map")
for axis in axes:
    axis.set(xlabel="load")
    axis.legend()
figure.savefig("synthetic_data.png", dpi=120)
