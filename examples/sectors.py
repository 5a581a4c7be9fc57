"""Stocks move with the market, which joins sectors in the lasso's graph. LatentLasso takes it out.

Usage: python examples/sectors.py [PRICES SECTORS]

PRICES has a column of daily prices for each stock. SECTORS has a row for each, in the same order,
with a column "sector".
"""

import argparse

import numpy as np
import pandas as pd

import cvxgrad as cg


def simulated(rng, days=1000):
    """Returns of 6 sectors of 8 stocks. Each follows the market, and a stock in its sector."""
    own = rng.normal(size=(days, 6, 8))
    for k in range(1, 8):
        own[:, :, k] += 0.5 * own[:, :, k - 1]
    returns = own.reshape(days, 48) + rng.normal(size=(days, 1)) * rng.uniform(0.6, 1.4, 48)
    return pd.DataFrame(returns).add_prefix("stock "), np.repeat([*"ABCDEF"], 8)


def real(prices, sectors):
    """Daily log returns, with the jumps of stock splits cut back."""
    returns = np.log(pd.read_csv(prices).select_dtypes("number")).diff().dropna()
    limit = 5 * returns.abs().median() / 0.6745
    return returns.clip(-limit, limit, axis=1), pd.read_csv(sectors)["sector"].to_numpy()


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("files", nargs="*", help="prices and sectors; by default, simulated ones")
files = parser.parse_args().files
returns, sectors = real(*files) if files else simulated(np.random.default_rng(0))
sector_of = dict(zip(returns.columns, sectors, strict=True))

# The market's eigenvalue grows with the number of stocks, and so does a beta that keeps it alone.
latent = cg.LatentLasso(alpha=0.1, beta=len(sectors) / 40).fit(returns)
for name, fit in {"lasso": cg.GraphicalLasso(0.1).fit(returns), "latent lasso": latent}.items():
    within = np.mean([sector_of[a] == sector_of[b] for a, b in fit.edges])
    print(f"The {name} has {len(fit.edges):,} edges, {within:.0%} of them within a sector.")

market = np.corrcoef(returns @ latent.loadings[:, 0], returns.mean(axis=1))[0, 1]
print(f"Factors: {latent.rank}. The first has correlation {market:.3f} with the mean return.")
