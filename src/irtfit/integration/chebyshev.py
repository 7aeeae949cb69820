"""What interpolating the items' curves needs."""

import numpy as np

from irtfit.arrays import Floats
from irtfit.models.layout import Layout


def chebyshev_points(number: int) -> Floats:
    """Between -1 and 1."""
    return -np.cos(np.pi * (np.arange(number) + 0.5) / number)


def sharpness(layout: Layout, table: Floats) -> float:
    """The slope of a logistic curve that is as hard to interpolate as the hardest of these items."""
    return float(2 * (np.abs(table[:, 0]) * np.sqrt(layout.peak_information(table))).max())
