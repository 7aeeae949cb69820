"""How strong a factor can look through sampling noise alone."""

import math


def strongest_by_chance(items: int, observations: float) -> float:
    """Marchenko & Pastur's bound on the largest eigenvalue of unrelated items' correlations."""
    return (1 + math.sqrt(items / observations)) ** 2
