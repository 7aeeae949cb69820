"""Simulation studies: designs, the runner, their results, and planning a sample size."""
