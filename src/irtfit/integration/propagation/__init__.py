"""Integration for many factors or very long tests: expectation propagation (EP), with importance sampling.

A response depends on the abilities only through its own `eta`. So EP needs only one-dimensional integrals to
give each person a Gaussian posterior. Its own likelihood is too low, and is never reported: sampling from
those Gaussians gives the true one, with its error.
"""
