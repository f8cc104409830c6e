"""Sparse counts of words."""

import numpy as np
from scipy import sparse


def word_counts(n_rows, n_columns, seed=0):
    """Return texts of 100 words by Zipf's law, three noisy topics, and a label from two of them."""
    rng = np.random.default_rng(seed)
    odds = 1 / np.arange(10, n_columns + 10)
    words = rng.choice(n_columns, (n_rows, 100), p=odds / odds.sum())
    cells = (np.repeat(np.arange(n_rows), 100), words.ravel())
    X = sparse.csr_matrix((np.ones(words.size), cells), shape=(n_rows, n_columns))
    topics = X[:, :100] @ rng.normal(size=(100, 3))
    topics = (topics - topics.mean(axis=0)) / topics.std(axis=0)
    return X, topics + 0.1 * rng.normal(size=topics.shape), 1 * (topics[:, :2].sum(axis=1) > 0)
