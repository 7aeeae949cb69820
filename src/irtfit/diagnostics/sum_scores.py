"""Orlando & Thissen's S-X2: each item against the total score, with no estimate of ability.

With missing responses, a person's expected response is conditional on their total over the items
that they answered. Persons are then grouped by that total as a share of their own maximum.
"""

from dataclasses import dataclass

import numpy as np

from irtfit.arrays import Floats, Ints
from irtfit.compiling import compiled, inlined
from irtfit.diagnostics.design import Design
from irtfit.engine.lanes import WIDTH, fill, load, store, total, where_below

LEAST_EXPECTED = 1.0
_FAR = 6.0
"""In standard deviations of the total score."""


@dataclass(frozen=True)
class ScoreTables:
    """Items x score groups x categories, after sparse cells have been merged."""

    observed: Floats
    expected: Floats


class SumScores:
    def __init__(self, design: Design) -> None:
        self._design = design
        self._most = design.highest_totals
        self.top_score = int(np.median(self._most))

    def work(self, n_nodes: int) -> float:
        """About how many vector operations one set of tables takes."""
        order, starts = self._design.forms
        first = order[starts[:-1]]
        lengths, most = self._design.matrix.lengths[first], self._most[first]
        depth = np.where(np.diff(starts) > 1, np.log2(lengths + 1), 1.5)
        return float((depth * most * (most + lengths)).sum() * n_nodes / WIDTH)

    def tables(self, answers: Ints, probabilities: Floats, prior: Floats) -> ScoreTables:
        """`probabilities` is cells x nodes."""
        design, layout, size = self._design, self._design.layout, self._design.matrix.n_levels
        longest, most = int(design.matrix.lengths.max()), int(self._most.max())
        observed, expected = np.zeros((2, layout.n_items, self.top_score + 1, size))
        levels = np.zeros((longest.bit_length() + 2, size + most + 1, WIDTH))
        _tabulate(
            *design.forms, design.matrix.starts, design.items, answers, design.weights, layout.first_cell,
            layout.categories, probabilities, prior, np.empty(design.matrix.n_persons, dtype=np.int64),
            np.empty(longest + 1, dtype=np.int64), levels,
            np.empty((longest, most + 1, size)), observed, expected,
        )  # fmt: skip
        _merge_sparse_cells(layout.categories, observed, expected, np.empty((2, size)))
        return ScoreTables(observed, expected)


@compiled
def _tabulate(
    order: Ints,
    form_starts: Ints,
    starts: Ints,
    items: Ints,
    answers: Ints,
    weights: Floats,
    first_cell: Ints,
    n_categories: Ints,
    probabilities: Floats,
    prior: Floats,
    totals: Ints,
    reach: Ints,
    levels: Floats,
    joint: Floats,
    observed: Floats,
    expected: Floats,
) -> None:
    """Add each person's responses, and their chances given the person's total, to their group."""
    top_score, size = observed.shape[1] - 1, observed.shape[2]
    for form in range(len(form_starts) - 1):
        example = order[form_starts[form]]
        own = items[starts[example] : starts[example + 1]]
        reach[0] = 0
        for at in range(len(own)):
            reach[at + 1] = reach[at] + n_categories[own[at]] - 1
        most = reach[len(own)]
        lowest, highest = most, 0
        for position in range(form_starts[form], form_starts[form + 1]):
            person, summed = order[position], 0
            for at in range(len(own)):
                summed += answers[np.uint64(starts[person] + at)] - own[at] * size
            totals[person] = summed
            lowest, highest = min(summed, lowest), max(summed, highest)
        _chances_given_total(own, first_cell, reach, probabilities, prior, lowest, highest, levels, joint)
        for position in range(form_starts[form], form_starts[form + 1]):
            person = order[position]
            score, weight = np.uint64(totals[person]), weights[person]
            if score == 0 or score == most or len(own) < 2:
                continue  # The total leaves no doubt about the responses.
            if _sum(joint[0, score]) < 0.5:
                continue  # The model cannot reach this total, so it has no expectation to compare.
            group = np.uint64(score * top_score / most + 0.5)
            for at in range(len(own)):
                item = np.uint32(own[at])
                observed[item, group, np.uint64(answers[np.uint64(starts[person] + at)] - item * size)] += (
                    weight
                )
                for k in range(size):
                    expected[item, group, k] += weight * joint[at, score, k]


@inlined
def _chances_given_total(
    own: Ints,
    first_cell: Ints,
    reach: Ints,
    probabilities: Floats,
    prior: Floats,
    lowest: int,
    highest: int,
    levels: Floats,
    joint: Floats,
) -> None:
    """`joint[item, total, category]` for the totals from `lowest` to `highest`.

    Each item needs the distribution of the sum of all the others. Halving the items again and again
    shares that work: `levels[depth]` holds the distribution for those outside the present half.
    """
    n_nodes, n_items, row = len(prior), len(own), levels.shape[1] * WIDTH
    origin = joint.shape[2] * WIDTH  # Zeros stand before each level's score of 0.
    for at in range(n_items):
        for score in range(lowest, highest + 1):
            for k in range(joint.shape[2]):
                joint[at, score, k] = 0.0
    for node in range(0, n_nodes, WIDTH):
        if _is_out_of_reach(own, first_cell, reach, probabilities, node, lowest, highest):
            continue
        store(levels, origin, load(prior, node))
        for leaf in range(n_items):
            low, high, level = 0, n_items, origin
            while high - low > 1:
                middle = (low + high) // 2
                inside = reach[high] - reach[low]
                outside = reach[n_items] - inside
                others = range(middle, high) if leaf < middle else range(low, middle)
                low, high = (low, middle) if leaf < middle else (middle, high)
                source, level = level, level + row
                if low != leaf:
                    continue  # An earlier item of this half has filled this level.
                for other in others:
                    steps = reach[other + 1] - reach[other]
                    inside -= steps
                    top = outside + steps if outside + steps < highest else highest
                    for score in range(outside + 1, top + 1):
                        store(levels, source + score * WIDTH, fill(0.0))
                    cell, bottom = (
                        first_cell[own[other]] * n_nodes + node,
                        lowest - inside if lowest > inside else 0,
                    )
                    _add_item(probabilities, cell, steps, levels, source, level, bottom, top)
                    source, outside = level, outside + steps
            steps, cell = reach[leaf + 1] - reach[leaf], first_cell[own[leaf]] * n_nodes + node
            for k in range(steps + 1):
                chance = load(probabilities, cell + k * n_nodes)
                for score in range(lowest, highest + 1):
                    if score - k <= reach[n_items] - steps:
                        joint[leaf, score, k] += total(chance * load(levels, level + (score - k) * WIDTH))
    for at in range(n_items):
        for score in range(lowest, highest + 1):
            marginal = _sum(joint[at, score]) + 1e-300
            for k in range(joint.shape[2]):
                joint[at, score, k] /= marginal


@inlined
def _add_item(
    probabilities: Floats,
    cell: int,
    steps: int,
    levels: Floats,
    source: int,
    target: int,
    bottom: int,
    top: int,
) -> None:
    """One step of Lord & Wingersky's recursion. It runs downwards, so it may work in place."""
    n_nodes = probabilities.shape[1]
    lowest, second = load(probabilities, cell), load(probabilities, cell + n_nodes)
    if steps == 1:
        for at in range(top * WIDTH, bottom * WIDTH - 1, -WIDTH):
            store(
                levels,
                target + at,
                lowest * load(levels, source + at) + second * load(levels, source + at - WIDTH),
            )
        return
    for at in range(top * WIDTH, bottom * WIDTH - 1, -WIDTH):
        mass = lowest * load(levels, source + at) + second * load(levels, source + at - WIDTH)
        for k in range(2, steps + 1):
            mass += load(probabilities, cell + k * n_nodes) * load(levels, source + at - k * WIDTH)
        store(levels, target + at, mass)


@inlined
def _is_out_of_reach(
    own: Ints, first_cell: Ints, reach: Ints, probabilities: Floats, node: int, lowest: int, highest: int
) -> bool:
    """Whether these totals lie far in the tails at every one of these nodes."""
    n_nodes, mean, variance = probabilities.shape[1], fill(0.0), fill(1.0)
    for at in range(len(own)):
        first, second = fill(0.0), fill(0.0)
        for k in range(1, reach[at + 1] - reach[at] + 1):
            term = fill(k) * load(probabilities, (first_cell[own[at]] + k) * n_nodes + node)
            first, second = first + term, second + fill(k) * term
        mean, variance = mean + first, variance + second - first * first
    gap = where_below(mean, fill(lowest), fill(lowest) - mean, fill(0.0))
    gap = where_below(fill(highest), mean, mean - fill(highest), gap)
    return total(where_below(gap * gap, fill(_FAR**2) * variance, fill(1.0), fill(0.0))) == 0


@inlined
def _sum(values: Floats) -> float:
    result = 0.0
    for at in range(len(values)):
        result += values[at]
    return result


@inlined
def _merge_categories(observed: Floats, expected: Floats) -> bool:
    """Join the rarest category to its rarer neighbour until none is sparse. Returns whether two remain."""
    while True:
        rarest, remaining = -1, 0
        for k in range(len(expected)):
            if expected[k] > 0:
                remaining += 1
                rarest = k if rarest < 0 or expected[k] <= expected[rarest] else rarest
        if remaining < 2 or expected[rarest] >= LEAST_EXPECTED:
            return remaining >= 2
        below, above = rarest - 1, rarest + 1
        while below >= 0 and expected[below] == 0:
            below -= 1
        while above < len(expected) and expected[above] == 0:
            above += 1
        into = above if below < 0 or (above < len(expected) and expected[above] < expected[below]) else below
        observed[into], expected[into] = observed[into] + observed[rarest], expected[into] + expected[rarest]
        observed[rarest] = expected[rarest] = 0.0


@inlined
def _merge_groups(observed: Floats, expected: Floats, group: int, into: int) -> None:
    for k in range(observed.shape[1]):
        observed[into, k] += observed[group, k]
        expected[into, k] += expected[group, k]
        observed[group, k] = expected[group, k] = 0.0


@compiled
def _merge_sparse_cells(
    n_categories: Ints, all_observed: Floats, all_expected: Floats, trial: Floats
) -> None:
    """Kang & Chen's rule: first the extreme scores, then neighbouring groups, then categories."""
    top = all_observed.shape[1] - 1
    for item in range(len(n_categories)):
        observed, expected, steps = all_observed[item], all_expected[item], n_categories[item] - 1
        for score in range(steps if 2 * steps <= top else 0):
            _merge_groups(observed, expected, score, steps)
            _merge_groups(observed, expected, top - score, top - steps)
        group = 0
        while group <= top:
            for k in range(trial.shape[1]):
                trial[0, k], trial[1, k] = observed[group, k], expected[group, k]
            if _sum(observed[group]) == 0 or _merge_categories(trial[0], trial[1]):
                group += 1
                continue
            below, above = group - 1, group + 1
            while below >= 0 and _sum(observed[below]) == 0:
                below -= 1
            while above <= top and _sum(observed[above]) == 0:
                above += 1
            if below < 0 and above > top:
                break
            upwards = below < 0 or (above <= top and _sum(observed[above]) < _sum(observed[below]))
            _merge_groups(observed, expected, group, above if upwards else below)
        for group in range(top + 1):
            _merge_categories(observed[group], expected[group])
