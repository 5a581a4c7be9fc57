"""The classes that a saved fit may hold. Their names and their fields' names are the format."""

from importlib import import_module
from typing import Any

CLASSES = {
    "certificate": "Certificate Condition",
    "convex.extension": "Extension",
    "data.columns": "Column",
    "density.conditional.boosting": "Forest",
    "density.conditional.law": "Conditional",
    "density.conditional.margin": "Margin",
    "density.density": "ChainDensity",
    "density.fit": "AutoFit",
    "density.layers": "Affine GradientMap Monomials Proof",
    "density.maps.margins": "Stretch",
    "density.mixture.student": "StudentMixture",
    "density.model": "AutoDensity",
    "density.support": "Rounding",
    "density.table": "TableDensity",
    "discrete.ising.fit": "IsingFit",
    "discrete.models": "DiscreteMTP2 Ising",
    "discrete.signed": "SignedIsing SignedIsingFit",
    "discrete.table.fit": "TableFit",
    "fit": "SolverStats",
    "gaussian.distribution": "Gaussian",
    "gaussian.fit": "GaussianFit",
    "gaussian.models": "BoundedGaussian GraphicalLasso GraphicalModel MTP2",
    "gaussian.selection.signed": "SignedFit SignedMTP2",
    "gaussian.selection.stepwise": "Step Stepwise StepwiseFit",
    "gaussian.selection.tree": "ChowLiu TreeFit",
    "gaussian.structured.fit": "GroupFit JointFit LaplacianFit LatentFit",
    "gaussian.structured.models": "JointLasso Laplacian LatentLasso",
    "gaussian.wide.results": "Excess Expanded",
    "gradient.chain": "Chain ChainFit",
    "gradient.distribution": "GDistribution",
    "gradient.fit": "GFit",
    "gradient.fixed": "Fixed",
    "gradient.misfit": "Misfit",
    "gradient.models": "GModel",
    "gradient.penalties": "GroupPenalty LassoPenalty RidgePenalty",
    "gradient.references.products": "HyperbolicSecant Logistic Normal",
    "gradient.references.spherical": "Hyperbolic StudentT",
    "gradient.regression.dag": "DAG DAGFit",
    "gradient.regression.design": "Design",
    "gradient.regression.fit": "RegressionFit",
    "gradient.regression.model": "Regression",
    "gradient.terms.base": "Sum",
    "gradient.terms.curtain": "Curtain",
    "gradient.terms.log_sum_exp": "LogSumExp",
    "gradient.terms.quadratic": "Linear Quadratic",
    "gradient.terms.radial": "Radial",
    "gradient.terms.ridge": "Ridge",
    "gradient.terms.spline": "Spline",
    "gradient.terms.three_way": "ThreeWay",
    "likelihood.fit": "LikelihoodFit",
    "likelihood.models": "Likelihood",
    "saving.codec": "Unsaved",
}

_MODULES = {
    name: f"cvxgrad.{module}" for module, names in CLASSES.items() for name in names.split()
}


def is_listed(cls: type) -> bool:
    """False for a user's class, even if it has a listed class's name or inherits from one."""
    return _MODULES.get(cls.__name__) == cls.__module__


def find(name: str) -> Any:
    if name not in _MODULES:
        raise ValueError(f"unknown type {name!r}")
    return getattr(import_module(_MODULES[name]), name)
