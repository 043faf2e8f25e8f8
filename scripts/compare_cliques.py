"""Time the clique functions against igraph's, and check that the answers agree.

    python scripts/compare_cliques.py DATA

DATA/graphs holds NAME.edges.gz files: a line "# vertices edges", then one edge a line, from 0.
Our times include checking and ordering the graph; igraph's exclude building it.
"""

import argparse
import gzip
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import igraph
import numpy as np
from common import timed
from scipy import sparse

from fastoutlier import count_maximal_cliques, maximal_cliques, maximum_clique

GROUPS = {
    "dense": ["brock200_2", "keller4", "mann_a9", "hamming6-2", "johnson16-2-4"],
    "sparse": ["wiki-vote", "email-enron"],
}


def read_graph(path):
    with gzip.open(path, "rt") as lines:
        n = int(next(lines).split()[1])
        edges = np.loadtxt(lines, dtype=int)
    one_way = sparse.coo_array((np.ones(len(edges), bool), edges.T), shape=(n, n))
    return (one_way + one_way.T).tocsr(), igraph.Graph(n, edges.tolist())


best_of_five = partial(timed, repeats=5, budget=1)


def compare(graph, peer, n_jobs):
    """The number of maximal cliques, and (our time, igraph's) to count, list and find a largest."""
    count, counting = best_of_five(lambda: count_maximal_cliques(graph, n_jobs=n_jobs))
    # No clique has as many vertices as the graph, so igraph searches but builds no lists.
    _, peer_counting = best_of_five(lambda: peer.maximal_cliques(min=peer.vcount()))
    n_listed, listing = best_of_five(lambda: len(list(maximal_cliques(graph, n_jobs=n_jobs))))
    peer_count, peer_listing = best_of_five(lambda: len(peer.maximal_cliques()))
    size, largest = best_of_five(lambda: len(maximum_clique(graph, n_jobs=n_jobs)))
    peer_size, peer_largest = best_of_five(peer.clique_number)
    assert (count, n_listed, size) == (peer_count, peer_count, peer_size)
    return count, [(counting, peer_counting), (listing, peer_listing), (largest, peer_largest)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--n-jobs", type=int, default=-1)
    options = parser.parse_args()
    count_maximal_cliques(np.ones((3, 3)))  # compile outside the timings
    maximum_clique(np.ones((3, 3)))

    print("| Graph | Maximal cliques | Count, s | List, s | Largest, s |\n|---|---|---|---|---|")
    for group, names in GROUPS.items():
        speedups = []
        for name in names:
            graphs = read_graph(options.data / "graphs" / f"{name}.edges.gz")
            count, times = compare(*graphs, options.n_jobs)
            speedups.append([theirs / ours for ours, theirs in times])
            cells = [f"{ours:.3g} ({theirs / ours:.1f}x)" for ours, theirs in times]
            print(f"| {name} | {count:,} | {' | '.join(cells)} |", flush=True)
        means = [f"{geometric_mean(column):.1f}x" for column in zip(*speedups, strict=True)]
        print(f"| *{group}, geometric mean* | | {' | '.join(means)} |")


if __name__ == "__main__":
    main()
