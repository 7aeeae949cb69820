"""`Model` and `Fit`: estimating, scoring, predicting, saving and loading."""
