"""Minimum-variance portfolios from MTP2 and from Ledoit-Wolf, scored out of sample.

Each month, every method estimates the precision K from the window just ended, and holds the
weights K1 / 1ᵀK1. Needs scikit-learn, whose Ledoit-Wolf shrinks toward a multiple of the identity.
Usage: python examples/portfolio.py [FILE] [--window DAYS] [--jump SIZE]
"""

import argparse

import numpy as np
from sklearn.covariance import ledoit_wolf

import cvxgrad as cg

DAYS_A_MONTH, DAYS_A_YEAR = 21, 252


def simulated_prices(rng):
    """Two years of 24 stocks with a market, four sectors and heavy tails."""
    shocks = rng.standard_t(4, size=(504, 29)) / 100
    market, sectors, own = np.split(shocks, [1, 5], axis=1)
    returns = market * rng.uniform(0.4, 1.2, 24) + 0.5 * np.tile(sectors, 6)
    return np.exp(np.cumsum(returns + own * rng.uniform(0.5, 1.5, 24), axis=0))


def backtest(returns, window):
    """The daily returns of each method's portfolio. The MTP2 fits start from last month's."""
    earned = {}
    plain = ranked = None
    ones = np.ones(returns.shape[1])
    for today in range(window, len(returns), DAYS_A_MONTH):
        past, month = returns[today - window : today], returns[today : today + DAYS_A_MONTH]
        plain = cg.MTP2().fit(past, start=plain)
        ranked = cg.MTP2().fit(cg.Covariance.from_rows(past, method="spearman"), start=ranked)
        holdings = {
            "MTP2": plain.precision @ ones,
            "MTP2 on Spearman's ρ": ranked.precision @ (1 / plain.scale) / plain.scale,
            "Ledoit-Wolf": np.linalg.solve(ledoit_wolf(past)[0], ones),
            "equal weights": ones,
        }
        for method, weights in holdings.items():
            earned.setdefault(method, []).append(month @ weights / weights.sum())
    return earned


def report(earned):
    risks = {name: np.concatenate(months).std() for name, months in earned.items()}
    benchmark = earned["Ledoit-Wolf"]
    print(f"{'':22} {'volatility a year':>17}  months calmer than Ledoit-Wolf")
    for name, months in earned.items():
        calmer = sum(ours.std() < its.std() for ours, its in zip(months, benchmark, strict=True))
        tally = "" if months is benchmark else f"{calmer} of {len(months)}"
        print(f"{name:22} {risks[name] * DAYS_A_YEAR**0.5:17.2%}  {tally}")
    print(f"\nThe lowest risk out of sample: {min(risks, key=risks.get)}.")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?", help="daily prices, oldest first; by default, simulated")
parser.add_argument("--window", type=int, default=126, help="days of returns behind each estimate")
parser.add_argument(
    "--jump",
    type=float,
    default=np.inf,
    help="take a daily log return beyond this size, such as 0.25, for a stock split, and zero it",
)
options = parser.parse_args()
prices = (
    cg.read_table(options.file).values
    if options.file
    else simulated_prices(np.random.default_rng(0))
)
if not (prices > 0).all() or len(prices) <= options.window + 2:
    parser.error("the prices must all be there and positive, and cover more days than the window")

growth = prices[1:] / prices[:-1]
splits = np.abs(np.log(growth)) > options.jump
print(f"{growth.shape[1]} assets, {len(growth)} days, {splits.sum()} jumps taken for splits.\n")
report(backtest(np.where(splits, 0.0, growth - 1), options.window))
