"""Standard errors, from the information at a maximum."""
