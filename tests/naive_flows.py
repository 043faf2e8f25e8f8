"""Slow references for the flow functions, written from the paper's definitions."""

import numpy as np


def divergences(queries, library, smoothing, symmetric=False):
    def smooth(rows):
        rows = np.asarray(rows, float)
        return (rows / rows.sum(1, keepdims=True) + smoothing) / (1 + smoothing * rows.shape[1])

    p, q = smooth(queries)[:, None], smooth(library)[None]
    forward, backward = (p * np.log(p / q)).sum(2), (q * np.log(q / p)).sum(2)
    return (forward + backward) / 2 if symmetric else forward


def knnfs(library, stream, k, threshold, smoothing, symmetric):
    library, scores = list(library), []
    for row in stream:
        scores.append(np.sort(divergences([row], library, smoothing, symmetric)[0])[k - 1])
        if scores[-1] <= threshold:
            library.append(row)
    return np.array(scores), len(library)


def raw_scores(windows, k, threshold, n_warmup, smoothing):
    """The paper's algorithm on (windows, steps) whole counts, with a single library."""
    library, scores = list(windows[:n_warmup]), []
    for w in range(n_warmup, len(windows)):
        n_bins = windows[: w + 1].max() + 1
        histograms = [np.bincount(flows, minlength=n_bins) for flows in [windows[w], *library]]
        scores.append(np.sort(divergences(histograms[:1], histograms[1:], smoothing)[0])[k - 1])
        if scores[-1] <= threshold:
            library.append(windows[w])
    return np.array(scores)
