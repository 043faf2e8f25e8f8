"""Whole LOF fits on sparse rows and on bits, beside the peers' bare searches.

python scripts/compare_kinds.py TEXT_FILE

TEXT_FILE holds one document a line. Needs the `peers` extra.
"""

import sys
import tracemalloc
from pathlib import Path

import faiss
import joblib
import numpy as np
from common import print_header, print_row, timed
from sklearn.feature_extraction.text import TfidfVectorizer
from sparse_dot_topn import sp_matmul_topn

from fastoutlier import LOF

K = 20
TERMS = {
    "words": {},
    "words, no stop words": {"stop_words": "english"},
    "character 4-grams": {"analyzer": "char", "ngram_range": (4, 4)},
}


def compare(title, X, metric, peer, n_bytes):
    LOF(K, metric=metric).fit(X[:3000])
    ours, theirs = timed(lambda: LOF(K, metric=metric).fit(X))[1], timed(peer)[1]
    tracemalloc.start()
    LOF(K, metric=metric).fit(X)
    peak = tracemalloc.get_traced_memory()[1] / (n_bytes + 12 * K * X.shape[0])
    tracemalloc.stop()
    print_row(title, f"{ours:.3g}", f"{theirs:.3g}", f"{theirs / ours:.1f}x", f"{peak:.1f}x")


print_header("Rows", "LOF, s", "peer, s", "gain", "peak memory over the rows and lists")
documents, threads = Path(sys.argv[1]).read_text().splitlines(), joblib.cpu_count()
for title, settings in TERMS.items():
    X = TfidfVectorizer(**settings).fit_transform(documents)
    columns = X.T.tocsr()
    peer = lambda X=X, columns=columns: sp_matmul_topn(X, columns, K + 1, n_threads=threads)  # noqa: E731
    compare(title, X, "cosine", peer, 12 * X.nnz)

bits = np.random.default_rng(0).random((50_000, 1024)) < 0.5
index = faiss.IndexBinaryFlat(1024)
index.add(packed := np.packbits(bits, axis=1))
compare("50,000 x 1,024 bits", bits, "hamming", lambda: index.search(packed, K + 1), bits.nbytes)
