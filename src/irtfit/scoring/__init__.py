"""Abilities that solve an estimating equation, and sums over a person's responses at an ability."""
