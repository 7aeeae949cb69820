"""Write the shipped simulated exam: 1,200 persons and 20 multiple-choice items.

The items follow the 3PL, except that q17 misleads the ablest persons.
"""

from pathlib import Path

import numpy as np
import pandas as pd

PERSONS, ITEMS = 1200, 20
rng = np.random.default_rng(2027)
ability = rng.normal(size=(PERSONS, 1))
slope = rng.lognormal(0.4, 0.35, ITEMS)
difficulty = np.linspace(-1.6, 1.6, ITEMS)
guessing = rng.uniform(0.12, 0.28, ITEMS)
chance = guessing + (1 - guessing) / (1 + np.exp(-slope * (ability - difficulty)))
chance[:, 16] = 0.15 + 0.7 * np.exp(-((ability[:, 0] - 0.4) ** 2))

exam = pd.DataFrame(
    (rng.random(chance.shape) < chance).astype(int),
    pd.Index([f"sim{number:04}" for number in range(1, PERSONS + 1)], name="id"),
    [f"q{number:02}" for number in range(1, ITEMS + 1)],
)
exam.to_csv(Path(__file__).parents[1] / "src" / "irtfit" / "examples" / "simulated-exam.csv")
