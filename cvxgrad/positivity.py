"""`check_mtp2` and `mtp2_test`, which hand their input to the family that it belongs to."""

from typing import Any

from cvxgrad.data.counts import Counts, as_counts
from cvxgrad.data.covariance import Covariance, as_covariance, is_covariance
from cvxgrad.data.items import holds_items
from cvxgrad.data.table import as_rows, as_table
from cvxgrad.errors import InputError
from cvxgrad.gaussian import positivity
from cvxgrad.gaussian.distribution import Gaussian
from cvxgrad.gaussian.fit import GaussianFit
from cvxgrad.graphs.verdict import Verdict
from cvxgrad.inference.procedure import Repeats
from cvxgrad.inference.ratio_test import RatioTest
from cvxgrad.inference.redraw import one_row_each
from cvxgrad.util.aliases import Seed
from cvxgrad.util.arguments import require_no_em


def check_mtp2(
    x: Any, *, signed: bool = False, missing: str = "raise", weights: Any = None, **options: Any
) -> Verdict:
    """Decide whether `x` is MTP2, exactly, and name the inequalities that fail.

    This is no statistical test: samples from a sparse MTP2 law nearly always fail it. For data,
    see `mtp2_test`.

    Args:
        x: a `Covariance`, `Counts`, a fit, a pairwise model, a density function, or rows. Rows of
            two-valued or worded items are counted into a table; other rows give their covariance.
        signed: allow columns to change sign, or the levels of a table to change order.
        missing, weights: for rows, as in `fit`.
        options: for a density function, such as its `grid`.

    Returns:
        A `Verdict`, which is truthy if `x` is MTP2 and lists its `violations` if not.
    """
    if isinstance(x, GaussianFit):
        x = x.distribution
    elif is_covariance(x) or not (callable(x) or hasattr(x, "logpdf")):
        x = _summarised(x, missing, weights, signed)
    if isinstance(x, Covariance | Gaussian):
        if options:
            raise InputError(f"A Gaussian is checked exactly, and takes no {', '.join(options)}.")
        return positivity.check_mtp2(x, signed=signed)
    from cvxgrad.discrete.positivity import check_mtp2 as check_discrete

    return check_discrete(x, signed=signed, **options)


def mtp2_test(
    data: Any,
    *,
    signed: bool = False,
    draws: int = 999,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool = True,
    missing: str = "raise",
    weights: Any = None,
    mean: Any = None,
    method: str = "pearson",
) -> RatioTest:
    """Test the hypothesis that `data` comes from an MTP2 law, by the bootstrap.

    Given rows, the test allows for heavy tails and skewness. A `Covariance` is taken to be of
    normal rows.

    Args:
        data: a `Covariance` with its n, `Counts`, or rows, which are read as by `check_mtp2`.
        signed: test signed MTP2. The signs are chosen again for each draw.
        draws: how many data sets to simulate. The smallest p-value is 1 / (draws + 1).
        n_jobs: joblib's number of workers. The result for a given `rng` does not depend on it.
        progress: whether to show a bar, on a terminal or in a notebook.
        mean: the mean of Gaussian data, if it is known.
        method: the correlations to test, as in `Covariance.from_rows`.

    Returns:
        A `RatioTest`, with the deviance of the MTP2 fit as `statistic`, and its `pvalue`.
    """
    from cvxgrad.discrete import testing as discrete
    from cvxgrad.gaussian import testing as gaussian

    repeats = Repeats(draws, rng, n_jobs, progress)
    if is_covariance(data):
        return gaussian.mtp2_test(as_covariance(data, weights=weights), None, signed, mean, repeats)
    if method != "pearson" or missing == "pairwise":
        table = as_table(
            data, missing="keep" if missing == "pairwise" else missing, weights=weights
        )
        sample = Covariance.from_rows(table, method, missing=missing, mean=mean)
        return gaussian.mtp2_test(sample, one_row_each(table), signed, mean, repeats)
    if not _is_discrete(data, missing, weights):
        rows = as_rows(data, missing=missing, weights=weights)
        return gaussian.mtp2_test(as_covariance(rows), rows, signed, mean, repeats)
    if mean is not None:
        raise InputError("A table of counts has no use for a known mean. Leave mean= out.")
    counts = as_counts(data, missing=missing, weights=weights, ordered=not signed)
    return discrete.mtp2_test(counts, signed, repeats)


def _summarised(data: Any, missing: str, weights: Any, signed: bool) -> Covariance | Counts:
    if _is_discrete(data, missing, weights):
        return as_counts(data, missing=missing, weights=weights, ordered=not signed)
    return as_covariance(data, missing=missing, weights=weights)


def _is_discrete(data: Any, missing: str, weights: Any) -> bool:
    require_no_em(missing)
    return isinstance(data, Counts) or (not is_covariance(data) and holds_items(data, weights))
