"""Choosing among models: folds, cross-validation, the criteria and the verdict."""
