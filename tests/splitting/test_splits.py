import numpy as np
import pytest

from sidelearn._splitting.splits import deal_folds, inner_splits


@pytest.mark.parametrize("seed", range(20))
def test_folds_keep_groups_whole_and_none_is_empty(seed):
    rng = np.random.RandomState(seed)
    strata, groups = (rng.rand(50) < 0.2).astype(int), rng.permutation(50) % rng.randint(5, 20)
    folds = deal_folds(strata, groups, 5, rng)
    assert set(folds) == set(range(5))
    assert all(len(set(folds[groups == group])) == 1 for group in groups)
    for train, test in inner_splits(6, strata[:, None], strata, groups):
        assert not set(groups[train]) & set(groups[test])


def test_folds_are_stratified():
    strata = np.repeat([0, 1, 2], [23, 6, 2])
    folds = deal_folds(strata, None, 5, np.random.RandomState(0))
    counts = np.array([np.bincount(folds[strata == k], minlength=5) for k in range(3)])
    assert np.ptp(counts, axis=1).max() == np.ptp(counts.sum(axis=0)) == 1


@pytest.mark.parametrize(
    ("sizes", "n_splits"), [([20, 20], 6), ([20, 3], 6), ([3, 3], 3), ([4, 2, 1], 4), ([1, 1], 1)]
)
def test_cv_shrinks_and_every_training_set_has_every_class(sizes, n_splits):
    strata = np.repeat(np.arange(len(sizes)), sizes)
    splits = inner_splits(6, strata[:, None], strata, None)
    assert len(splits) == n_splits
    assert all(set(strata[train]) == set(strata) for train, _ in splits)


@pytest.mark.parametrize("seed", range(10))
def test_folds_follow_the_rows_whatever_their_order_and_units(seed):
    rng = np.random.default_rng(seed)
    strata = rng.permutation(np.repeat(range(3), rng.integers(6, 30, 3)))
    X = rng.normal(size=(len(strata), 3))
    order = rng.permutation(len(strata))
    expected = [set(test) for _, test in inner_splits(6, X, strata, None)]
    moved = inner_splits(6, X[order] * [1, 100, 0.01] + 7, strata[order], None)
    assert [set(order[test]) for _, test in moved] == expected
