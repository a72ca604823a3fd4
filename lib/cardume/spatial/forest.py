"""The state of Borůvka's algorithm, and its search for the shortest edge out of each component.

An edge's score is the greatest of the score between its ends and their two *core scores*, which are
core distances expressed as scores. That is HDBSCAN's mutual reachability. A point's *partner* is
the other end of its best edge into another component. Partners are sought in a kd-tree, or in a
screen (see `products`), and a point is identified by its slot there.
"""

import math
from typing import NamedTuple

import numpy as np

from cardume.numeric.arrays import Floats, Hashes, Ints
from cardume.numeric.jit import helper, lean_kernel
from cardume.numeric.simd import LANES, at_most, equal, least, load, maximum, splat, where_less
from cardume.spatial.distance import Radius
from cardume.spatial.kdtree import Tree, push
from cardume.spatial.lanes import point_in, pop_lane, scores_to, scores_to_box
from cardume.spatial.products import outwards, score_within
from cardume.spatial.screens import Screen, screen_within
from cardume.spatial.treesearch import children_by_side

MIXED = -1.0  # the owner of a node whose points are in several components


class Forest(NamedTuple):
    """The components so far, and the best edges known between them.

    Arrays are indexed by slot unless their comment says otherwise. Components are stored as
    float64, so that they can be compared in vectors.
    """

    core_scores: Floats
    keys: Hashes  # break ties between edges; empty if any of the tied edges will do
    component: Floats  # the slot of the component's root
    partner: Ints  # the nearest point of another component when last sought, or -1
    low: Floats  # the score of the edge to the partner, or without one, a lower bound on it
    best: Floats  # by root: the least known score of an edge out of the component
    owner: Floats  # by node: the component of all its points, or MIXED
    node_core_score: Floats  # by node: the least core score of its points


@lean_kernel
def least_core_scores(tree: Tree, forest: Forest) -> None:
    """Fill the (nodes,) `forest.node_core_score` with the least core score under each node.

    Call it before the first round, while `forest.low` holds the core scores, padded with infinity.
    """
    for node in range(len(tree.right) - 1, -1, -1):
        if tree.right[node]:
            left = forest.node_core_score[node + 1]
            right = forest.node_core_score[tree.right[node]]
            forest.node_core_score[node] = min(left, right)
        else:
            forest.node_core_score[node] = least(load(forest.low, tree.first[node] * LANES))


@lean_kernel
def find_owners(tree: Tree, forest: Forest) -> None:
    """Fill the (nodes,) `forest.owner` with the component of all the points under a node, or MIXED."""
    for node in range(len(tree.right) - 1, -1, -1):
        if tree.right[node]:
            owner = forest.owner[node + 1]
            is_whole = owner == forest.owner[tree.right[node]]
        else:
            owner = forest.component[tree.first[node] * LANES]
            components = load(forest.component, tree.first[node] * LANES)
            is_whole = equal(components, splat(owner)) == (1 << LANES) - 1
        forest.owner[node] = owner if is_whole else MIXED


@lean_kernel
def seek_in_tree(
    tree: Tree, first: int, stop: int, radius: Radius, forest: Forest, stack: Ints, bounds: Floats
) -> None:
    """Seek partners for the points in leaves [first, stop), and record them in the forest.

    `stack`, of shape (MAX_DEPTH, 2), and `bounds`, of shape (LANES,), are scratch space.
    """
    for leaf in range(first, stop):
        seeking = _seeking(forest, leaf, bounds)
        if seeking:
            _search(tree, leaf, seeking, radius, forest, stack, bounds)
            _conclude(forest, leaf, seeking, bounds)


@lean_kernel
def seek_in_screen(
    screen: Screen, first: int, stop: int, radius: Radius, forest: Forest, masks: Ints, room: Floats
) -> None:
    """Seek partners for the points in packs [first, stop), and record them in the forest.

    `masks`, of shape (LANES,), and `room`, of shape (2, LANES), are scratch space.
    """
    bounds = room[0]
    for pack in range(first, stop):
        seeking = _seeking(forest, pack, bounds)
        for turn in range(len(screen.packs) if seeking else 0):
            other = outwards(pack, turn, len(screen.packs))
            lanes = seeking & _may_gain(forest, pack, other)
            if screen_within(screen, pack, lanes, screen, other, bounds, room[1], masks):
                _look_in_pack(screen, pack, lanes, other, masks, radius, forest, bounds)
        _conclude(forest, pack, seeking, bounds)


@helper
def _seeking(forest: Forest, pack: int, bounds: Floats) -> int:
    """Return the mask of the lanes that have no partner and could beat their component's best edge.

    Also fill the (LANES,) `bounds` with the greatest score that is of use to each lane.
    """
    seeking = 0
    start = pack * LANES
    for lane in range(min(LANES, len(forest.partner) - start)):
        slot = np.uintp(start + lane)
        bounds[lane] = _bound(forest, forest.best[np.uintp(forest.component[slot])])
        seeking |= ((forest.partner[slot] < 0) & (forest.low[slot] <= bounds[lane])) << lane
    return seeking


@helper
def _conclude(forest: Forest, pack: int, seeking: int, bounds: Floats) -> None:
    """Record how the search ended for the `seeking` lanes, given their final (LANES,) bounds.

    A lane without a partner keeps its bound in `low`, and one with a partner may lower its
    component's `best`. Threads may race on `best`, but whatever lands there is the score of a real
    edge, and so a valid bound.
    """
    while seeking:
        lane, seeking = pop_lane(seeking)
        slot = pack * LANES + lane
        root = np.uintp(forest.component[slot])
        if forest.partner[slot] < 0:
            forest.low[slot] = bounds[lane]
        elif forest.low[slot] < forest.best[root]:
            forest.best[root] = forest.low[slot]


@helper
def _may_gain(forest: Forest, pack: int, other: int) -> int:
    """Return the mask of all the pack's lanes but those whose component holds the whole other pack."""
    owner = splat(forest.component[other * LANES])
    own = load(forest.component, pack * LANES)
    is_whole = equal(load(forest.component, other * LANES), owner) == (1 << LANES) - 1
    return ~equal(own, owner) if is_whole else -1


@helper
def _look_in_pack(
    screen: Screen,
    pack: int,
    lanes: int,
    other: int,
    masks: Ints,
    radius: Radius,
    forest: Forest,
    bounds: Floats,
) -> None:
    """Improve the partners of these lanes with the points of the `other` pack that passed the screen.

    The (LANES,) `masks` give each lane's candidates. The (LANES,) `bounds` tighten as partners are
    found.
    """
    while lanes:
        lane, lanes = pop_lane(lanes)
        slot = pack * LANES + lane
        others = masks[lane] & at_most(load(forest.core_scores, other * LANES), splat(bounds[lane]))
        others &= ~equal(load(forest.component, other * LANES), splat(forest.component[slot]))
        while others:
            at, others = pop_lane(others)
            partner = other * LANES + at
            ends = screen.points[screen.rows[slot]], screen.points[screen.rows[partner]]
            score = score_within(*ends, radius, bounds[lane])
            score = max(score, forest.core_scores[slot], forest.core_scores[partner])
            if score <= bounds[lane]:
                _offer(forest, slot, partner, score)
                bounds[lane] = _bound(forest, score)


@helper
def _offer(forest: Forest, slot: int, other: int, score: float) -> None:
    """Make `other` the slot's partner if its edge ranks first. `score` must be within its bound."""
    if (
        forest.partner[slot] < 0
        or score < forest.low[slot]
        or ranks_before(forest.keys, slot, other, slot, forest.partner[slot])
    ):
        forest.partner[slot], forest.low[slot] = other, score


@helper
def _bound(forest: Forest, score: float) -> float:
    """Return the greatest score that could beat an edge of this score. A tie can win only with keys."""
    return score if len(forest.keys) or score == math.inf else score * (1 - 2.0**-53) - 1e-300


@helper
def _search(
    tree: Tree, leaf: int, seeking: int, radius: Radius, forest: Forest, stack: Ints, bounds: Floats
) -> None:
    """Walk the tree, nearer child first, and improve the partners of a leaf's `seeking` lanes.

    A lane skips a node that lies wholly in its own component, or beyond its entry in the (LANES,)
    `bounds`, which tighten as partners are found.
    """
    start = leaf * LANES
    top = push(stack, 0, 0, seeking)
    while top:
        top -= 1
        node = stack[top, 0]
        lanes = stack[top, 1] & ~equal(load(forest.component, start), splat(forest.owner[node]))
        if lanes:
            gaps = scores_to_box(tree.leaves, leaf, tree.low[node], tree.high[node], radius)
            core_scores = load(forest.core_scores, start)
            gaps = maximum(maximum(splat(forest.node_core_score[node]), core_scores), gaps)
            lanes &= at_most(gaps, load(bounds, 0))
        if lanes and tree.right[node]:
            near, far, _ = children_by_side(tree, leaf, lanes, tree, node)
            top = push(stack, push(stack, top, far, lanes), near, lanes)
            continue
        while lanes:
            lane, lanes = pop_lane(lanes)
            bounds[lane] = _look_in_leaf(
                tree, start + lane, tree.first[node], radius, forest, bounds[lane]
            )


@helper
def _look_in_leaf(
    tree: Tree, slot: int, leaf: int, radius: Radius, forest: Forest, bound: float
) -> float:
    """Improve the slot's partner with the points of one leaf, and return the slot's new bound."""
    scores = scores_to(tree.leaves, leaf, point_in(tree.leaves, slot), radius)
    core_scores = load(forest.core_scores, leaf * LANES)
    scores = maximum(maximum(core_scores, splat(forest.core_scores[slot])), scores)
    # Points of the slot's own component get the score NaN, which is within no bound.
    apart = load(forest.component, leaf * LANES) - splat(forest.component[slot])
    scores = where_less(splat(0.0), apart * apart, scores, splat(math.nan))
    if not at_most(scores, splat(bound)):
        return bound
    score = least(where_less(scores, splat(math.inf), scores, splat(math.inf)))
    lanes = at_most(scores, splat(score))
    while lanes:
        lane, lanes = pop_lane(lanes)
        _offer(forest, slot, leaf * LANES + lane, score)
    return _bound(forest, score)


@helper
def ranks_before(keys: Hashes, a: int, b: int, c: int, d: int) -> bool:
    """Return whether the edge (a, b) comes before the edge (c, d), whose score is the same.

    The smaller sum of the ends' (n,) keys comes first. If `keys` is empty, neither does.
    """
    return len(keys) > 0 and keys[a] + keys[b] < keys[c] + keys[d]
