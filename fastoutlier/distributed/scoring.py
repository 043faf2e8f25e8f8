"""Tasks that run a declared score over one partition's share of the graph."""

from typing import Any, NamedTuple

import numpy as np

from fastoutlier._kernels.scores.reverse import add_reverse_counts, one_way_entries
from fastoutlier._kernels.scores.view import Score, View
from fastoutlier._kernels.search.lists import group_by
from fastoutlier.detectors.graph_detector import exact_score_of
from fastoutlier.detectors.steps import run_step
from fastoutlier.distributed.exchange import Edges, Share, lists_of


class IncomingEdges(NamedTuple):
    """Reverse neighbours from another partition, with the weight and value of each source."""

    targets: np.ndarray
    distances: np.ndarray
    weights: np.ndarray
    values: np.ndarray


def _view(detector: Any, k: int, share: Share, known: dict[str, Any]) -> tuple[Score, View]:
    """Tasks get the detector, as compiled steps don't pickle. `known` has fields of the view."""
    score = exact_score_of(detector, "Dask")
    view = View(detector._metric().code, k, score.constant, share.subjects, share.weights, **known)
    return score, view._replace(queries=view.points, own_values=view.values)


def run_named_step(detector: Any, k: int, share: Share, name: str, **known: Any) -> np.ndarray:
    score, view = _view(detector, k, share, known)
    return run_step(score, getattr(score, name), view)


def join_values(*values: np.ndarray) -> np.ndarray:
    return np.concatenate(values)


def total_over_rows(share: Share, terms: np.ndarray) -> float:
    return float((terms * share.weights[: len(terms)]).sum())


def mean_of(n_rows: int, *totals: float) -> float:
    return sum(totals) / n_rows


def edges_to_remote(share: Share, values: np.ndarray | None) -> list[IncomingEdges]:
    """For each answer, the edges that lead to its points, as their own partition needs them."""
    lists, n = share.subjects.lists, len(share.subjects.copies)
    if not share.remote:
        return []
    entries = np.flatnonzero(lists.points >= n)
    sources = np.searchsorted(lists.stops, entries, side="right")
    positions = lists.points[entries] - n
    answer_of = np.repeat(np.arange(len(share.remote), dtype=np.int32), [*map(len, share.remote)])
    order, starts = group_by(answer_of[positions], len(share.remote))
    columns = (
        np.concatenate(share.remote)[positions],
        lists.distances[entries],
        share.weights[sources],
        np.zeros(len(sources)) if values is None else values[sources],
    )
    parts = np.split(order, starts[1:-1])
    return [IncomingEdges(*(column[part] for column in columns)) for part in parts]


def count_reverse(share: Share, *incoming: IncomingEdges) -> np.ndarray:
    lists, _, copies = share.subjects
    counts = np.zeros(len(share.weights), np.int64)
    add_reverse_counts(lists, share.weights[: len(copies)], counts)
    for edges in incoming:
        np.add.at(counts, edges.targets, edges.weights)
    return counts[: len(copies)] + copies


def final_scores(
    detector: Any, k: int, share: Share, *incoming: IncomingEdges, **known: Any
) -> np.ndarray:
    """The scores of own points. The source of each incoming edge is numbered after the rest."""
    score, view = _view(detector, k, share, known)
    if score.wants_reverse:
        wanted, n_known = run_step(score, score.wants_reverse, view) > 0, len(share.weights)
        radii = np.full(n_known, np.inf)
        radii[: len(wanted)][wanted] = view.near.k_distances[wanted]
        parts = [Edges(*one_way_entries(view.near.lists, radii, 0))]
        for targets, distances, _, _ in incoming:
            parts.append(Edges(targets, n_known + np.arange(len(targets)), distances))
            n_known += len(targets)
        view = view._replace(
            reverse=lists_of(len(wanted), *parts),
            weights=join_values(view.weights, *(edges.weights for edges in incoming)),
            values=join_values(view.values, *(edges.values for edges in incoming)),
        )
    return run_step(score, score.final, view)
