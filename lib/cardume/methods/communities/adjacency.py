"""What every step of the search for communities does with adjacency lists: total them by label."""

import numpy as np

from cardume.data.graph.shards import Shard
from cardume.numeric.arrays import Floats, Ints, group_rows
from cardume.numeric.jit import helper, kernel
from cardume.numeric.parallel import cores, over_ranges
from cardume.numeric.simd import prefetch

Lists = tuple[Ints, Ints, Floats]  # a shard's starts, targets and weights


def lists_of(shard: Shard) -> Lists:
    """Return the shard as the kernels take it."""
    return shard.starts, shard.targets, shard.weights


def room_for_neighbours(shard: Shard) -> Ints:
    """Return an array that can hold the labels around any one node, and one more."""
    return np.empty(np.diff(shard.starts).max(initial=0) + 1, np.int32)


def compacted(labels: Ints) -> tuple[Ints, int]:
    """Return the labels numbered from 0 without gaps, in their own order, and their count."""
    is_used = np.zeros(labels.max() + 1, np.bool_)
    is_used[labels] = True
    numbers = np.cumsum(is_used, dtype=np.int32) - 1
    return numbers[labels], int(numbers[-1]) + 1


@helper
def total_by_label(lists: Lists, row: int, labels: Ints, to: Floats, met: Ints, count: int) -> int:
    """Add the weight of each of a row's edges to `to`, at its target's label. Return the new `count`.

    A label whose entry was 0 is listed in `met`, from `count` on. The caller resets those entries.
    """
    starts, targets, weights = lists
    for arc in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
        label = labels[np.uintp(targets[arc])]
        before = to[np.uintp(label)]
        met[np.uintp(count)] = label
        count += before == 0
        to[np.uintp(label)] = before + weights[arc]
    return count


@helper
def prefetch_row(lists: Lists, row: int) -> None:
    """Ask for the start of a row's edges, which will soon be read."""
    starts, targets, weights = lists
    prefetch(targets, starts[row])
    prefetch(targets, starts[row] + 16)
    for line in range(3):
        prefetch(weights, starts[row] + 8 * line)


def between_groups(shard: Shard, groups: Ints, count: int) -> Shard:
    """Return the adjacency lists of `count` groups of nodes, from the edges that this shard has.

    `groups` is (all nodes,). Edges within a group are left out, and the lists are not sorted.
    """
    members, bounds = group_rows(groups[shard.nodes], count)
    degrees = np.diff(shard.starts)[members]
    arcs_before = np.append(0, np.cumsum(degrees))[bounds]

    def of_range(first: int, stop: int) -> Shard:
        room = arcs_before[stop] - arcs_before[first] + 1  # of which only the used pages cost
        starts, targets, weights = _sum_lists(
            lists_of(shard), groups, count, members, bounds[first : stop + 1], first, room
        )
        return Shard(first, starts, targets, weights)

    is_worth_threads = len(shard.targets) > 100_000
    grain = max(count // (2 * cores()), 1) if is_worth_threads else count
    return Shard.stack(over_ranges(count, of_range, grain))


@kernel
def _sum_lists(
    lists: Lists, groups: Ints, count: int, members: Ints, bounds: Ints, first: int, room: int
) -> Lists:
    """Return the lists of the groups from `first` on, whose rows are the `members` within `bounds`."""
    starts = np.zeros(len(bounds), np.int64)
    targets = np.empty(room, np.int32)
    weights = np.empty(room)
    to = np.zeros(count)
    arcs = 0
    for at in range(len(bounds) - 1):
        to[first + at] = 1  # so that the group itself is never listed
        stop = arcs
        for place in range(bounds[at], bounds[at + 1]):
            prefetch_row(lists, members[min(place + 4, len(members) - 1)])
            stop = total_by_label(lists, members[place], groups, to, targets, stop)
        for arc in range(arcs, stop):
            weights[arc] = to[targets[arc]]
            to[targets[arc]] = 0
        to[first + at] = 0
        arcs = starts[at + 1] = stop
    return starts, targets[:arcs], weights[:arcs]
