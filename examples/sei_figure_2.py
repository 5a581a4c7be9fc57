"""Figure 2 of Sei's "Gradient modeling for multivariate quantitative data": the curtain.

A potential whose contours are made of four arcs gives a law far from any normal one. The figure
goes to sei_figure_2.png.
"""

import matplotlib.pyplot as plt
import numpy as np

import cvxgrad as cg

curtain = cg.GModel(cg.Curtain(t=0.05)).distribution(curtain=1.0)
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4.5), layout="constrained")

left.scatter(*curtain.sample(500, rng=0).T, s=6)
left.set(title="(a) 500 exact draws, t = 0.05")

# The potential grows as the square of the distance, so a point over √ψ is on the contour.
angles = np.linspace(0, 2 * np.pi, 401)
circle = np.column_stack([np.cos(angles), np.sin(angles)])
right.plot(*circle.T / np.sqrt(curtain.potential(circle)))
right.set(title="(b) The contour ψ(x) = 1")

for axes in left, right:
    axes.set(xlabel="$x_1$", ylabel="$x_2$", box_aspect=1)
    axes.axis("equal")
figure.savefig("sei_figure_2.png")
