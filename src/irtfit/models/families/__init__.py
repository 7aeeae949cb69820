"""The item families, by the names that users give them."""

from irtfit.models.families.base import Family
from irtfit.models.families.binary import Guessing, Logistic
from irtfit.models.families.graded import Graded
from irtfit.models.families.ogive import Ogive
from irtfit.models.families.partial_credit import PartialCredit, PartialCreditByPoints

__all__ = ["FAMILIES", "UNIT_SLOPE", "Family", "family_for"]

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (Logistic(), Guessing(), PartialCredit(), PartialCreditByPoints(), Graded(), Ogive())
}

UNIT_SLOPE = {"rasch": "2pl", "pcm": "gpcm", "pcm-points": "gpcm-points"}
"""Names that stand for another family with its slopes held at 1."""


def family_for(name: str, categories: int) -> Family:
    """The family that `name` means for an item. With two categories, polytomous ones are 2PL."""
    family = FAMILIES[UNIT_SLOPE.get(name, name)]
    return FAMILIES["2pl"] if family.polytomous and categories == 2 and not family.keeps_points else family
