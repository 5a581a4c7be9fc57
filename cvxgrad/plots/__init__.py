"""Pictures of fits and other results. Every function returns a matplotlib figure."""

from cvxgrad.plots.certificates import certificate, residuals
from cvxgrad.plots.convergence import gap
from cvxgrad.plots.densities import density, pairs
from cvxgrad.plots.estimates import criteria, estimates, intervals, table
from cvxgrad.plots.evidence import null_distribution, violations
from cvxgrad.plots.graphs import graph, side_by_side
from cvxgrad.plots.maps import qq, warp
from cvxgrad.plots.paths import path
from cvxgrad.plots.placement import layout
from cvxgrad.plots.scans import scan, triplet
from cvxgrad.plots.study import centrality, differences, stability
from cvxgrad.plots.synthetic import synthetic
from cvxgrad.plots.usual import draw

__all__ = [
    "centrality",
    "certificate",
    "criteria",
    "density",
    "differences",
    "draw",
    "estimates",
    "gap",
    "graph",
    "intervals",
    "layout",
    "null_distribution",
    "pairs",
    "path",
    "qq",
    "residuals",
    "scan",
    "side_by_side",
    "stability",
    "synthetic",
    "table",
    "triplet",
    "violations",
    "warp",
]
