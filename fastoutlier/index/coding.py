"""Probes wide rows for the byte codes that rule out most pairs at the least cost."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from fastoutlier._kernels.auto.small_tiles import to_blocks
from fastoutlier._kernels.search.codes import BALL, BOX, CHUNK, Projection, project
from fastoutlier.index.scan import Frame
from fastoutlier.space.sampling import spaced

_SAMPLE_ROWS = 2048
_MOST_CHUNKS, _ROUNDS = 4, 2
_COMPARED_ROWS = 512
# While a scan runs, bounds are too wide by the less of these shares: of the k-distance, and of
# the way from there to the usual distance.
_SLACK, _SLACK_OF_GAP = 0.02, 0.14
# Where neighbours lie past this share of the usual distance, a few axes can rule nothing out.
_NO_CONTRAST = 0.85


class Coding(NamedTuple):
    projection: Projection
    coordinates: int
    cycles: float  # that a pair is expected to take
    shuffles: bool  # no order would bring near points together, so a random one is taken


def coding_for(
    points: np.ndarray, frame: Frame, probes: np.ndarray, lengths: np.ndarray, rank: int
) -> Coding:
    """`lengths` are the probes' Euclidean distances to their neighbours of this rank."""
    rows = frame.rows(points[spaced(len(points), _SAMPLE_ROWS)]), frame.rows(probes)
    radii = np.minimum(lengths, 2 * frame.radius / frame.scale) * frame.scale
    with threadpool_limits(1, "blas"):  # its threads would gain little, and spin on into the scan
        return best_coding(*rows, radii, len(points), rank)


def best_coding(
    sample: np.ndarray, probes: np.ndarray, radii: np.ndarray, n: int, rank: int
) -> Coding:
    """`sample` and `probes` are int16 rows of a grid of n points, and `radii` are in its unit."""
    columns, mean = sample.shape[1], sample.mean(axis=0)
    choices: list[tuple[np.ndarray | None, int]] = [(None, -(-columns // CHUNK) * CHUNK)]
    compared = sample[:: -(-len(sample) // _COMPARED_ROWS)]
    usual = np.sqrt(2 * compared.var(axis=0).sum())
    bounds = radii + np.clip(_SLACK_OF_GAP * (usual - radii), 0, _SLACK * radii)
    promising = np.median(radii) < _NO_CONTRAST * usual
    if most := min(columns // CHUNK, _MOST_CHUNKS) * bool(promising):
        axes = _principal_axes((sample - mean).astype(np.float32), most * CHUNK - 1)
        choices += [
            (axes[:, : count - 1], count) for count in range(CHUNK, most * CHUNK + 1, CHUNK)
        ]

    def coding(axes: np.ndarray | None, count: int) -> Coding:
        projection = Projection(mean, *_blocks(axes, count), 1.0)
        rows = project(np.vstack([probes, compared]), projection, count).reshape(
            -1, count // CHUNK, CHUNK
        )
        lengths = np.linalg.norm(rows, axis=2, keepdims=True)
        scale = BALL / max(float(np.quantile(lengths, 0.8)), 1.0)
        rows = (rows * scale).clip(-BOX, BOX) * (BALL / np.maximum(lengths * scale, BALL))
        own, others = np.split(rows.reshape(-1, count), [len(probes)])
        squares = cdist(own, others, "sqeuclidean")
        reaches = scale * bounds + 2.3 * (count / 12) ** 0.5
        surviving = np.mean(squares < reaches[:, None] ** 2) + 6 * rank / n
        cycles = 0.3 + 1.15 * count / CHUNK + surviving * (40 + columns / 8)
        shuffles = axes is None and not promising
        return Coding(projection._replace(scale=scale), count, float(cycles), shuffles)

    return min((coding(*choice) for choice in choices), key=lambda coding: coding.cycles)


def _principal_axes(rows: np.ndarray, count: int) -> np.ndarray:
    """Orthonormal columns, of which any first few hold about as much variance as that many can."""
    axes = np.random.default_rng(0).standard_normal((rows.shape[1], count), np.float32)
    for _ in range(_ROUNDS):
        axes = np.linalg.qr((rows.T @ (rows @ axes)).astype(np.float64))[0]
        axes, exact = axes.astype(np.float32), axes
    along = (rows @ axes).astype(np.float64)
    return exact @ np.linalg.eigh(along.T @ along)[1][:, ::-1]


def _blocks(axes: np.ndarray | None, count: int) -> tuple[np.ndarray, np.ndarray]:
    if axes is None:
        return np.empty((0, 0, 0)), np.empty(0)
    return to_blocks((axes @ _rotation(count)[:-1]).T), _rotation(count)[-1].copy()


@cache
def _rotation(count: int) -> np.ndarray:
    """A random one evens out the coordinates' ranges, so that a byte holds each."""
    return np.linalg.qr(np.random.default_rng(0).standard_normal((count, count)))[0]
