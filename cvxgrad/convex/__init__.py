"""Any CVXPY problem: its terms, its dual, its check and the general solvers."""
