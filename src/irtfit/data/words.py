"""The usual order of worded answers. It is only ever suggested."""

import re
from collections.abc import Sequence

_LADDERS = (
    "never|almost never|hardly ever|very rarely|rarely|seldom|occasionally|at times|sometimes|often"
    "|frequently|very often|usually|most of the time|almost always|always",
    "not at all|several days|more than half the days|nearly every day",
    "none|not at all|slightly|a little|a little bit|mild|somewhat|moderate|moderately|quite a bit|a lot|very"
    "|severe|very much|very severe|extremely",
    "very poor|poor|fair|average|good|very good|excellent",
)
_MIDDLE = re.compile(r"neutral|undecided|neither .*")
_POLES = re.compile(
    r"(?:(\w+) )?(dis|un|in)?(agree|satisfied|likely|important|accurate|comfortable)(?: (\w+))?"
)
_STRENGTHS = {
    "slightly": 1,
    "somewhat": 2,
    "moderately": 3,
    None: 4,
    "very": 5,
    "strongly": 6,
    "extremely": 7,
}


def usual_order(words: Sequence[str]) -> list[str] | None:
    """From low to high, where the words are numbered or belong to a common scale."""
    folded = [word.casefold() for word in words]
    orders: list[list[int | None]] = [
        [int(number[0]) if (number := re.search(r"\d+", word)) else None for word in folded],
        [_signed_strength(word) for word in folded],
        *(
            [steps.index(word) if word in steps else None for word in folded]
            for steps in (ladder.split("|") for ladder in _LADDERS)
        ),
    ]
    for ranks in orders:
        if None not in ranks and len(set(ranks)) == len(ranks):
            return [word for _, word in sorted(zip(ranks, words, strict=True))]
    return None


def _signed_strength(word: str) -> int | None:
    if _MIDDLE.fullmatch(word):
        return 0
    if not (parts := _POLES.fullmatch(word)) or (strength := _STRENGTHS.get(parts[1] or parts[4])) is None:
        return None
    return -strength if parts[2] else strength
