"""Integration on one even grid that all persons share, for up to three factors."""
