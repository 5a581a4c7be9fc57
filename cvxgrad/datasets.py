"""The figures printed in two papers.

Caroline Uhler, "Your Dreams May Come True with MTP2" (2016), and Tomonari Sei, "Gradient
modeling for multivariate quantitative data".
"""

from typing import Any

import numpy as np

from cvxgrad.data.counts import Counts
from cvxgrad.data.covariance import Covariance

DECATHLON_EVENTS = ("high_jump", "400m", "110m_hurdles")


def math_grades() -> Covariance:
    """The marks of 88 students in five subjects (Mardia, Kent and Bibby), with divisor n − 1."""
    S = [
        [305.7680, 127.2226, 101.5794, 106.2727, 117.4049],
        [127.2226, 172.8422, 85.1573, 94.6729, 99.0120],
        [101.5794, 85.1573, 112.8860, 112.1134, 121.8706],
        [106.2727, 94.6729, 112.1134, 220.3804, 155.5355],
        [117.4049, 99.0120, 121.8706, 155.5355, 297.7554],
    ]
    return Covariance(S, n=88, names=["mechanics", "vectors", "algebra", "analysis", "statistics"])


def carcass() -> Covariance:
    """Layers of fat and meat at three places on 344 pigs (Busk, Olsen and Brøndum)."""
    S = [
        [11.34, 0.74, 8.42, 2.06, 7.66, -0.76],
        [0.74, 32.97, 0.67, 35.94, 2.01, 31.97],
        [8.42, 0.67, 8.91, 0.31, 6.84, -0.60],
        [2.06, 35.94, 0.31, 51.79, 2.18, 41.47],
        [7.66, 2.01, 6.84, 2.18, 7.62, 0.38],
        [-0.76, 31.97, -0.60, 41.47, 0.38, 41.44],
    ]
    return Covariance(S, n=344, names=["Fat11", "Meat11", "Fat12", "Meat12", "Fat13", "Meat13"])


def eph_gestosis() -> Counts:
    """Three symptoms in 4,649 pregnancies (Wermuth and Marchetti); 1 means present."""
    table = np.array([[[3299, 1012], [107, 58]], [[78, 65], [11, 19]]])
    return Counts(table, names=("edema", "proteinuria", "hypertension"))


def decathlon_potential() -> dict[str, Any]:
    """Sei's fit to the standardised `DECATHLON_EVENTS` of 50 athletes.

    These are the parameters of `GModel(Quadratic() + ThreeWay()).distribution`.
    """
    K = np.array([[1.054, -0.094, 0.137], [-0.094, 1.138, -0.307], [0.137, -0.307, 1.148]])
    return {"quadratic": K, "three_way": 0.186}
