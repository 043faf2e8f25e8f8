import _thread
import gzip
import threading
import tracemalloc

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import fastoutlier.cliques
from fastoutlier import (
    _clique_scheduler,
    _memory,
    count_maximal_cliques,
    maximal_cliques,
    maximum_clique,
)
from fastoutlier._kernels.cliques.degeneracy import removal_order

FUNCTIONS = [maximal_cliques, count_maximal_cliques, maximum_clique]


def random_graph(n, density, seed=0):
    upper = np.triu(np.random.default_rng(seed).random((n, n)) < density, 1)
    return upper | upper.T


def from_edges(n, edges):
    one_way = sparse.coo_array((np.ones(len(edges), bool), np.transpose(edges)), shape=(n, n))
    return one_way + one_way.T


def multipartite(n_parts, part_size):
    """Has part_size ** n_parts maximal cliques."""
    parts = np.arange(n_parts * part_size) // part_size
    return parts[:, None] != parts


def listed(graph, **options):
    return [clique.tolist() for clique in maximal_cliques(graph, **options)]


def assert_matches_networkx(graph, min_size=1):
    reference = sorted(map(sorted, nx.find_cliques(nx.from_numpy_array(graph))))
    expected = [clique for clique in reference if len(clique) >= min_size]
    assert sorted(listed(graph, min_size=min_size)) == expected
    assert count_maximal_cliques(graph, min_size) == len(expected)
    largest = maximum_clique(graph).tolist()
    assert largest in reference
    assert len(largest) == max(map(len, reference))


@pytest.fixture
def tiny_rounds(monkeypatch):
    """Pause and cut the search every few branches."""
    monkeypatch.setattr(_clique_scheduler, "FIRST_BUDGET", 50)
    monkeypatch.setattr(_clique_scheduler, "LAST_BUDGET", 800)


def test_the_papers_figure(cases):
    case = cases["cliques"]
    graph = from_edges(case["n"], case["edges"])
    assert sorted(listed(graph)) == sorted(case["maximal"])
    assert maximum_clique(graph).tolist() == [1, 2, 4]


@given(st.integers(1, 32), st.floats(0, 1), st.integers(0, 1000), st.integers(1, 6))
def test_small_random_graphs(n, density, seed, min_size):
    assert_matches_networkx(random_graph(n, density, seed), min_size)


@pytest.mark.parametrize("size", [62, 63, 64, 65, 127, 128, 129, 200])
def test_neighbourhoods_at_word_boundaries(size):
    """A nearly complete core, inside a sparse graph that holds witnesses."""
    graph = random_graph(size + 70, 0.04, seed=size)
    graph[:size, :size] = ~np.eye(size, dtype=bool)
    assert_matches_networkx(graph)
    graph[:size, :size] &= ~random_graph(size, 12 / size**2, seed=size)
    assert_matches_networkx(graph)


def test_a_hub_with_many_witnesses():
    graph = np.zeros((306, 306), bool)
    graph[:300, :300] = random_graph(300, 0.1)
    graph[300:] = np.random.default_rng(0).random((6, 306)) < 0.9
    assert_matches_networkx(np.tril(graph, -1) | np.tril(graph, -1).T)


@pytest.mark.parametrize(("n", "density"), [(24, 0.85), (60, 0.5), (150, 0.1), (80, 0.997)])
def test_pausing_and_cutting_lose_nothing(tiny_rounds, n, density):
    assert_matches_networkx(random_graph(n, density))


def test_results_are_the_same_on_any_number_of_threads(tiny_rounds):
    graph = random_graph(50, 0.6)
    assert listed(graph, n_jobs=1) == listed(graph, n_jobs=3)
    assert maximum_clique(graph, n_jobs=1).tolist() == maximum_clique(graph, n_jobs=3).tolist()


def test_more_cliques_than_one_batch_holds():
    cliques = listed(multipartite(10, 3))
    assert len(cliques) == len(set(map(tuple, cliques))) == 3**10


@given(st.integers(1, 30), st.floats(0, 1), st.integers(0, 1000))
def test_each_vertex_removed_has_least_degree(n, density, seed):
    graph = random_graph(n, density, seed)
    edges = sparse.csr_array(graph)
    order = removal_order(edges.indptr.astype(np.int64), edges.indices)
    assert sorted(order) == list(range(n))
    for step in range(n):
        degrees = graph[np.ix_(order[step:], order[step:])].sum(axis=1)
        assert degrees[0] == degrees.min()


def test_a_large_sparse_graph():
    n = 300_000
    ring = np.arange(1, n)
    spokes, rim = np.column_stack([0 * ring, ring]), np.column_stack([ring, np.roll(ring, 1)])
    wheel = from_edges(n, np.vstack([spokes, rim]))
    assert count_maximal_cliques(wheel) == n - 1
    assert len(maximum_clique(wheel)) == 3


def test_maximum_clique_prunes_what_could_never_be_listed():
    assert len(maximum_clique(multipartite(60, 3))) == 60


def test_limit_gives_the_first_cliques():
    graph = random_graph(40, 0.5)
    for limit in [0, 1, 7, 10**30]:
        assert listed(graph, limit=limit) == listed(graph)[:limit]


def test_a_listing_tells_whether_its_limit_left_cliques_out():
    graph = multipartite(2, 3)  # nine cliques
    for limit, expected in [(0, True), (8, True), (9, False), (10, False), (None, False)]:
        cliques = maximal_cliques(graph, limit=limit)
        list(cliques)
        assert [cliques.stopped_early, cliques.stopped_early] == [expected, expected]
        assert next(cliques, None) is None


def test_asking_whether_a_listing_stopped_loses_no_clique():
    cliques = maximal_cliques(multipartite(2, 3), limit=3)
    assert [(len(next(cliques)), cliques.stopped_early) for _ in range(3)] == [
        (2, False),
        (2, False),
        (2, True),
    ]


def test_an_endless_listing_streams_in_bounded_memory():
    endless = multipartite(40, 3)
    next(maximal_cliques(endless))
    tracemalloc.start()
    kept = [c for i, c in enumerate(maximal_cliques(endless, limit=400_000)) if i % 500 == 0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(kept) == 800
    assert peak < 40e6  # the cliques alone take 64 MB


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize(
    "search",
    [
        count_maximal_cliques,
        maximum_clique,
        lambda graph, n_jobs: list(maximal_cliques(graph, min_size=100, n_jobs=n_jobs)),
    ],
)
def test_ctrl_c_stops_a_huge_subproblem(search, n_jobs, monkeypatch):
    pauses = []

    def interrupting(kernel):
        def run(*arguments):
            pauses.append(kernel(*arguments))  # only its budget can end this call
            if len(pauses) > 30 and threading.current_thread() is threading.main_thread():
                _thread.interrupt_main()
            return pauses[-1]

        return run

    for name in ("find_maximal_cliques", "find_larger_clique"):
        monkeypatch.setattr(
            fastoutlier.cliques, name, interrupting(getattr(fastoutlier.cliques, name))
        )
    with pytest.raises(KeyboardInterrupt):
        search(random_graph(600, 0.95), n_jobs=n_jobs)


def test_graphs_without_edges():
    assert listed(np.zeros((0, 0))) == []
    assert count_maximal_cliques(np.zeros((0, 0))) == 0
    assert maximum_clique(np.zeros((0, 0))).tolist() == []
    assert sorted(listed(sparse.csr_array((3, 3)))) == [[0], [1], [2]]


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda graph: graph.astype(np.float16),
        lambda graph: graph * -np.random.default_rng(0).uniform(1, 2, graph.shape),
        lambda graph: graph + np.eye(len(graph)),
        sparse.csr_matrix,
        sparse.csc_array,
        sparse.coo_array,
        sparse.lil_array,
        sparse.dok_array,
        sparse.bsr_array,
        sparse.dia_array,
    ],
)
def test_every_form_of_a_matrix_gives_the_same_cliques(convert):
    graph = random_graph(12, 0.5)
    assert listed(convert(graph)) == listed(graph)


def test_stored_zeros_and_repeats_are_read_without_changing_the_input():
    data, indices = [0.0, 1, 1, 5, 1, 0], [2, 1, 1, 1, 0, 0]
    graph = sparse.csr_array((data, indices, [0, 3, 5, 6]), shape=(3, 3))
    assert sorted(listed(graph)) == [[0, 1], [2]]
    assert (graph.data.tolist(), graph.indices.tolist()) == (data, indices)


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (np.ones((2, 3)), "square"),
        (sparse.csr_array((2, 3)), "square"),
        (np.ones(4), "square"),
        (nx.path_graph(3), "square"),
        ([[0, 0, 0], [0, 0, 0], [0, 1, 0]], r"symmetric.*\(2, 1\) is an edge"),
        (np.roll(np.eye(3), 1, axis=1), "symmetric"),
        ([[0, np.nan], [np.nan, 0]], "NaN"),
        ([["a", "b"], ["b", "a"]], "real numbers"),
        (sparse.csr_array(([1, 1], [7, 0], [0, 1, 2]), shape=(2, 2)), "indices|index values"),
        (sparse.coo_array((2**32, 2**32)), "limit"),
    ],
)
def test_bad_graphs_are_refused_at_the_call(function, graph, message):
    with pytest.raises(ValueError, match=message):
        function(graph)


@pytest.mark.parametrize(
    "options", [{"min_size": 0}, {"min_size": 2.5}, {"limit": -1}, {"limit": "3"}, {"n_jobs": 0}]
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        maximal_cliques(np.eye(2), **options)


def test_a_graph_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr(_memory, "available_bytes", lambda: 10**9)
    with pytest.raises(MemoryError, match="1,000,000,000 vertices"):
        count_maximal_cliques(sparse.coo_array((10**9, 10**9)))


@pytest.mark.parametrize(
    ("name", "n_cliques", "largest"),
    [
        ("brock200_2", 431_586, 12),
        ("c-fat500-10", 8, 126),
        ("hamming6-2", 1_281_402, 32),
        ("johnson16-2-4", 2_027_025, 8),
        ("keller4", 10_284_321, 11),
        ("mann_a9", 590_887, 16),
        ("ca-grqc", 3_906, 44),
        ("email-enron", 226_859, 20),
        ("wiki-vote", 459_002, 17),
    ],
)
def test_published_graphs(data_folder, name, n_cliques, largest):
    with gzip.open(data_folder / "graphs" / f"{name}.edges.gz", "rt") as lines:
        graph = from_edges(int(next(lines).split()[1]), np.loadtxt(lines, dtype=int))
    assert count_maximal_cliques(graph) == n_cliques
    clique = maximum_clique(graph)
    assert graph[clique][:, clique].nnz == largest * (largest - 1)
    assert len(clique) == largest
