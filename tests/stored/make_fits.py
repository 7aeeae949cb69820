"""Save a fit with gaps and a reversal, and its scores, in the format version that is given."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import irtfit

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent))
import plain  # noqa: E402

version = sys.argv[1]
ratings = plain.ratings(300, 6, cuts=(-2, -0.7, 0.7, 2)) + 1
ratings = ratings.assign(
    q1=ratings["q1"].clip(lower=2),
    q2=6 - ratings["q2"].replace(3, 4),
    q3=np.where(ratings["q3"] > 3, 5, 1),
    q7=2,
)
fit = irtfit.fit(irtfit.Responses(ratings, reverse="q2", missing=9), "grm")
fit.save(HERE / f"ratings-format-{version}.json")
pd.concat([ratings, fit.scores()], axis=1).head(8).to_csv(HERE / f"ratings-format-{version}.csv", index=False)
