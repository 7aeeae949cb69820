"""The default comparison's search: one factor more at a time, for as long as they matter."""

from irtfit.models.spec import MAX_FACTORS
from irtfit.selection.candidates import why_left_out, with_factors
from irtfit.selection.contest import Contest
from irtfit.selection.dimensions import dimension_table, is_worth_another


def search_factors(contest: Contest, left_out: dict[str, str]) -> tuple[str, dict[str, str]]:
    """Go on from the default candidates. Returns any limit that cut it short, and all that was left out."""
    for factors in range(2, MAX_FACTORS + 1):
        spec = with_factors(contest.matrix, factors)
        if spec.name not in contest.fits:
            if reason := why_left_out(contest.matrix, contest.data.codebook, spec):
                return f"{spec.name} was left out, as {reason}", left_out | {spec.name: reason}
            contest.enter([spec])
        gains = contest.gains()
        if gains[spec.name].isna().any():
            return f"{spec.name} could not be fitted in every fold", left_out
        if not is_worth_another(dimension_table(contest.fits, gains)):
            return "", left_out
    return "irtfit fits no more", left_out
