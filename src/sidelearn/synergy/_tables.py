"""The user's tables, read once for all members and splits."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sidelearn._base.held_out import sole_rows
from sidelearn._base.rows import Rows, read_rows
from sidelearn._targets.base import Target
from sidelearn._typing import Array, ClassWeight, Data
from sidelearn._validation.features import as_raw_table, feature_names, take_rows
from sidelearn._validation.privileged import Privileged, column_names
from sidelearn.preprocessing._columns import check_header
from sidelearn.preprocessing._encoder import TableEncoder, as_transformer
from sidelearn.preprocessing._ids import with_id_groups
from sidelearn.preprocessing._table_encoding import TableEncoding, privileged_encoding
from sidelearn.preprocessing._target_encoding import SparseColumn, TargetEncoding

MAX_LABELED = 50_000  # the most that time and memory were designed for
MAX_CLASSES = 100  # each is a column for every learner
_THREE_FOLD_LABELS = 2500  # past which three folds weigh the members as well as five, and sooner


class Tables(NamedTuple):
    """The same rows as the user holds them, and with ``X`` and ``X_priv`` in numbers.

    The numbers lack the target encodings, which each split makes anew from its own labels.
    """

    raw: Rows
    encoded: Rows
    sparse: Sequence[SparseColumn] = ()  # the columns of X that get a target encoding
    priv_sparse: Sequence[SparseColumn] = ()
    n_missing_priv: int = 0  # cells

    def take(self, positions: Array) -> "Tables":
        """Return the tables of some rows."""
        return Tables(
            raw=self.raw.with_plain_folds()[positions],
            encoded=self.encoded.with_plain_folds()[positions],
            sparse=[column.take(positions) for column in self.sparse],
            priv_sparse=[column.take(positions) for column in self.priv_sparse],
        )

    def with_sole_rows_twice(self) -> "Tables":
        """Repeat each row that is its class's only one, as a separate row.

        The learners tune themselves by leave-one-out error. Such a row would always be wrong in
        that, so they would shrink their fits to nothing. Now each of the two predicts the other.
        """
        sole = np.flatnonzero(sole_rows(self.encoded))
        if not len(sole):
            return self

        all_rows = np.arange(len(self.encoded))
        tables = self.take(np.append(all_rows, sole))
        return tables._replace(
            raw=_with_last_rows_apart(tables.raw, len(sole)),
            encoded=_with_last_rows_apart(tables.encoded, len(sole)),
        )

    def with_target_encodings(self) -> tuple[Rows, TargetEncoding]:
        """Return the encoded rows with their target encodings, and that of ``X`` for other rows."""
        rows = self.encoded
        encoding = TargetEncoding()
        X = encoding.fit_append(rows.X, self.sparse, rows)

        priv_encoding = TargetEncoding(fill=False)
        X_priv = priv_encoding.fit_append(rows.X_priv, self.priv_sparse, rows)
        return replace(rows, X=X, X_priv=X_priv), encoding


def _with_last_rows_apart(rows: Rows, count: int) -> Rows:
    """Give each of the last rows a group of its own, and let it be no row's copy."""

    def renumbered(codes: Array | None) -> Array | None:
        if codes is None:
            return None
        new_codes = codes.max() + 1 + np.arange(count)
        return np.append(codes[:-count], new_codes)

    return replace(rows, groups=renumbered(rows.groups), copies=renumbered(rows.copies))


def read_tables(
    X: Data,
    y: Data,
    X_priv: Data,
    *,
    target: Target,
    cv: Any = None,
    sample_weight: Data = None,
    groups: Data = None,
    class_weight: ClassWeight = None,
) -> tuple[Tables, TableEncoder]:
    """Check the arguments of a fit. Return its tables, and the encoder of ``X``."""
    table = as_raw_table(X)
    check_header(table, "X")
    raw = read_rows(
        table,
        y,
        X_priv=X_priv,
        target=target,
        cv=cv,
        sample_weight=sample_weight,
        groups=groups,
        class_weight=class_weight,
        form="raw",
    )
    header = replace(raw.header, feature_names=feature_names(table))
    raw = replace(raw, header=header)

    labeled = np.flatnonzero(raw.labeled & (raw.weights > 0))
    _check_size(len(labeled), raw.n_classes)
    if cv is None and len(labeled) > _THREE_FOLD_LABELS:
        raw = replace(raw, cv=3)
    raw.target.adapt_to(raw.y[labeled], raw.weights[labeled])

    tables, encoder = _encode_features(raw)
    if X_priv is None or X_priv is Privileged.WITHHELD:
        return tables, encoder
    return _encode_privileged(tables), encoder


def _check_size(n_labels: int, n_classes: int) -> None:
    if n_labels > MAX_LABELED:
        raise ValueError(
            f"y has {n_labels:,} labelled rows, and Synergy takes at most {MAX_LABELED:,}. Pass "
            "a sample, or use an ELM, which takes millions."
        )
    if n_classes > MAX_CLASSES:
        raise ValueError(
            f"y has {n_classes:,} classes, and Synergy takes at most {MAX_CLASSES}. Merge "
            "rare ones; if y is a quantity, use SynergyRegressor."
        )


def _encode_features(raw: Rows) -> tuple[Tables, TableEncoder]:
    """Return the tables with ``X`` in numbers, and its encoder."""
    used = np.flatnonzero(raw.weights)
    encoding = TableEncoding().fit(take_rows(raw.X, used), raw.labeled[used])
    encoder = as_transformer(encoding, raw.X)
    raw = with_id_groups(raw, encoder.readers_)

    X = encoding.transform(raw.X, raw.labeled)
    rows = raw.with_features(X).with_copies()
    y = rows.target.with_features(rows.y, X, rows.weights)
    rows = replace(rows, y=y)

    sparse = encoding.sparse_columns(raw.X)
    if sparse:
        encoding.target_encoding_ = TargetEncoding().fit(sparse, rows)
    return Tables(raw, rows, sparse), encoder


def _encode_privileged(tables: Tables) -> Tables:
    """Add ``X_priv`` in numbers. A missing value stays missing, since it means "not measured"."""
    raw = tables.raw
    if not column_names(raw.X_priv):
        raise ValueError("X_priv has no columns. Pass at least one privileged feature.")

    used = np.flatnonzero(raw.weights)
    priv_encoder = privileged_encoding().fit(take_rows(raw.X_priv, used))
    priv = priv_encoder.transform(raw.X_priv)
    priv_sparse = priv_encoder.sparse_columns(raw.X_priv)

    has_values = ~np.isnan(priv[used]).all(axis=0)
    if not has_values.any():
        raise ValueError("X_priv has no value in the rows given to fit. Leave it out.")

    header = replace(tables.encoded.header, priv_readings=priv_encoder.describe())
    return tables._replace(
        encoded=replace(tables.encoded, X_priv=priv[:, has_values], header=header),
        priv_sparse=priv_sparse,
        n_missing_priv=priv_encoder.n_missing_,
    )
