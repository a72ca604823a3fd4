"""The Leiden algorithm on a graph that the driver holds.

A node's *volume* is the weight of its edges, and a community's is the sum of its nodes'. Putting a node
into a community gains its weight to that community, less `rate` times the product of the two volumes.
"""

import numpy as np

from cardume.data.graph.shards import Shard
from cardume.methods.communities.adjacency import (
    Lists,
    between_groups,
    compacted,
    lists_of,
    prefetch_row,
    room_for_neighbours,
    total_by_label,
)
from cardume.methods.graphs.cuts import modularity
from cardume.numeric.arrays import Floats, Ints, group_rows
from cardume.numeric.jit import kernel
from cardume.numeric.parallel import cores, in_parallel, over_ranges
from cardume.numeric.simd import prefetch

_MAX_ITERATIONS = 10
_LEAST_GAIN = 2e-2  # of the modularity, for which another iteration is made; less with more tries
_VISITS = 2  # for each node of a large level, as later visits gain less than another iteration does
_FREE_VISITS = 100_000
_ARCS_FOR_TRIES = 2_000_000  # a smaller graph gets several tries, as chance matters more there
_MAX_TRIES = 8
_ROUNDING = 1e-12  # of a node's volume, below which a gain may be none


def leiden(graph: Shard, volumes: Floats, resolution: float, random: np.random.Generator) -> Ints:
    """Return each node's community. `volumes` also count any edges within the nodes."""
    alone = np.arange(len(volumes), dtype=np.int32)
    if not volumes.any():
        return alone

    tries = int(np.clip(_ARCS_FOR_TRIES // (len(graph.targets) + len(volumes)), 1, _MAX_TRIES))

    def attempt(random: np.random.Generator) -> tuple[float, Ints]:
        quality, labels = _iterate(graph, volumes, alone, resolution, random)
        for _ in range(_MAX_ITERATIONS - 1):
            before = quality
            quality, labels = _iterate(graph, volumes, labels, resolution, random)
            if quality - before <= _LEAST_GAIN / tries * abs(quality):
                break
        return quality, labels

    return max(in_parallel(attempt, random.spawn(tries)), key=lambda tried: tried[0])[1]


def _iterate(
    graph: Shard, volumes: Floats, labels: Ints, resolution: float, random: np.random.Generator
) -> tuple[float, Ints]:
    """Move, refine and aggregate until each community is one node. Return the modularity and labels."""
    rate = resolution / volumes.sum()
    labels = labels.copy()
    node_of = np.arange(len(volumes), dtype=np.int32)  # of each original node, at this level
    while True:
        order = random.permutation(len(volumes)).astype(np.int32)
        _move_nodes(
            lists_of(graph), volumes, rate, order.copy(), labels, room_for_neighbours(graph)
        )
        labels, communities = compacted(labels)
        if communities == len(volumes):
            return modularity(graph.weights.sum(), volumes, resolution), labels[node_of]

        parts, count = compacted(_refine(graph, volumes, rate, order, labels, communities))
        if count == len(volumes):  # no two nodes are well enough connected to join
            parts, count = labels, communities
        graph = between_groups(graph, parts, count)
        volumes = np.bincount(parts, volumes, count)
        of_parts = np.empty(count, np.int32)
        of_parts[parts] = labels
        labels, node_of = of_parts, parts[node_of]


@kernel
def _move_nodes(
    lists: Lists, volumes: Floats, rate: float, queue: Ints, labels: Ints, met: Ints
) -> None:
    """Move each node to its best community, while any gains. The arrays but `met` are (nodes,).

    `queue` starts with every node. When one moves, its neighbours in other communities join the queue.
    """
    starts, targets, _ = lists
    nodes = len(labels)
    totals, to = np.zeros(nodes), np.zeros(nodes)  # by community
    sizes = np.zeros(nodes, np.int32)
    for node in range(nodes):
        totals[labels[node]] += volumes[node]
        sizes[labels[node]] += 1
    unused = np.empty(nodes, np.int32)  # a stack of the labels that no node has
    spare = 0
    for label in range(nodes):
        unused[spare] = label
        spare += sizes[label] == 0
    is_queued = np.ones(nodes, np.bool_)
    head, waiting = 0, nodes
    for _ in range(_VISITS * nodes + _FREE_VISITS):
        if not waiting:
            break
        prefetch(starts, queue[min(head + 8, nodes - 1)])
        prefetch_row(lists, queue[min(head + 3, nodes - 1)])
        node = queue[head]
        head = head + 1 if head + 1 < nodes else 0
        waiting -= 1
        is_queued[node] = False

        own, cost = labels[node], rate * volumes[node]
        count = total_by_label(lists, node, labels, to, met, 0)
        best = own
        most = to[own] - cost * (totals[own] - volumes[node]) + _ROUNDING * volumes[node]
        if most < 0 and sizes[own] > 1:  # it would do better alone
            best, most = unused[spare - 1], 0.0
        for label in met[:count]:
            gain = to[np.uintp(label)] - cost * totals[np.uintp(label)]
            to[np.uintp(label)] = 0
            if gain > most and label != own:
                best, most = label, gain
        if best == own:
            continue

        spare -= sizes[best] == 0
        labels[node] = best
        totals[own] -= volumes[node]
        totals[best] += volumes[node]
        sizes[own] -= 1
        sizes[best] += 1
        if not sizes[own]:
            totals[own] = 0
            unused[spare] = own
            spare += 1
        for other in targets[starts[node] : starts[node + 1]]:
            if not is_queued[np.uintp(other)] and labels[np.uintp(other)] != best:
                is_queued[other] = True
                tail = head + waiting
                queue[tail if tail < nodes else tail - nodes] = other
                waiting += 1


def _refine(
    graph: Shard, volumes: Floats, rate: float, order: Ints, labels: Ints, communities: int
) -> Ints:
    """Return each node's part: a connected subset of its community, named after one of its nodes."""
    places, bounds = group_rows(labels[order], communities)
    members = order[places]
    parts = np.arange(len(labels), dtype=np.int32)
    # Communities share no node, so threads never touch the same entries.
    totals, outward, to = volumes.copy(), np.empty(len(labels)), np.zeros(len(labels))
    is_alone = np.ones(len(labels), np.bool_)
    state = labels, parts, totals, outward, to, is_alone
    met = room_for_neighbours(graph)

    def of_range(first: int, stop: int) -> None:
        _join_parts(lists_of(graph), rate, members, bounds[first : stop + 1], state, met.copy())

    is_worth_threads = len(graph.targets) > 100_000
    over_ranges(communities, of_range, 1 if is_worth_threads and cores() > 1 else communities)
    return parts


@kernel
def _join_parts(
    lists: Lists,
    rate: float,
    members: Ints,
    bounds: Ints,
    state: tuple[Ints, Ints, Floats, Floats, Floats, np.ndarray],
    met: Ints,
) -> None:
    """Within each community, `members[bounds[i]:bounds[i + 1]]`, join each lone node to its best part.

    Both must be *well connected*: their weight to the rest of the community, `outward`, is at least
    what chance would give. The arrays of `state` are (nodes,), and the last four are by part.
    """
    starts, targets, weights = lists
    labels, parts, totals, outward, to, is_alone = state
    for at in range(len(bounds) - 1):
        whole = 0.0
        for place in range(bounds[at], bounds[at + 1]):
            prefetch_row(lists, members[min(place + 4, len(members) - 1)])
            node = members[place]
            inside = 0.0
            for arc in range(np.uintp(starts[node]), np.uintp(starts[node + 1])):
                inside += weights[arc] * (labels[np.uintp(targets[arc])] == labels[node])
            outward[node] = inside
            whole += totals[node]

        for place in range(bounds[at], bounds[at + 1]):
            prefetch_row(lists, members[min(place + 4, len(members) - 1)])
            node = members[place]
            cost = rate * totals[node]
            if not is_alone[node] or outward[node] < cost * (whole - totals[node]):
                continue
            count = 0
            for arc in range(np.uintp(starts[node]), np.uintp(starts[node + 1])):
                other = np.uintp(targets[arc])
                if labels[other] == labels[node]:
                    part = np.uintp(parts[other])
                    met[count] = part
                    count += to[part] == 0
                    to[part] += weights[arc]
            best, most, shared = node, 0.0, 0.0
            for other_part in met[:count]:
                volume = totals[other_part]
                gain = to[other_part] - cost * volume
                if gain > most and outward[other_part] >= rate * volume * (whole - volume):
                    best, most, shared = other_part, gain, to[other_part]
                to[other_part] = 0
            if best != node:
                parts[node] = best
                is_alone[best] = False
                totals[best] += totals[node]
                outward[best] += outward[node] - 2 * shared
