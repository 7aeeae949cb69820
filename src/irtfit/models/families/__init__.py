"""The item families, by the names that users give them."""

from irtfit.models.families import binary, four_parameter, graded, ogive, partial_credit, rating_scale
from irtfit.models.families.base import Family, Kind

__all__ = ["FAMILIES", "Family", "Kind", "all_extras", "family_for"]

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        binary.Rasch(),
        binary.Logistic(),
        binary.Guessing(),
        four_parameter.FourParameter(),
        ogive.Ogive(),
        partial_credit.PartialCredit(),
        partial_credit.PartialCreditByPoints(),
        partial_credit.GeneralisedPartialCredit(),
        partial_credit.GeneralisedPartialCreditByPoints(),
        graded.Graded(),
        rating_scale.RatingScale(),
    )
}


def family_for(name: str, categories: int) -> Family:
    """The family that computes an item's curves. With two categories, polytomous ones are the 2PL's."""
    family = FAMILIES[name]
    is_logistic = family.polytomous and categories == 2 and not family.keeps_points
    return FAMILIES["2pl"] if is_logistic else family


def all_extras() -> dict[str, Kind]:
    return {name: kind for family in FAMILIES.values() for name, kind in family.extras.items()}
