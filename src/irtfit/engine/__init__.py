"""Marginal maximum likelihood on tables of cells x nodes. Nothing here knows about families."""
