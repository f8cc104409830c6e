"""Ordinary tables, without privileged columns, for transduction."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.tasks.sources import common_file, from_keel, from_r


def without_privileged(X, y):
    return X, X.iloc[:, :0], y


def keel_table(name):
    return without_privileged(*from_keel(name))


def challenge_table(name):
    X, y = (np.loadtxt(common_file(name, f"{name}_train.{part}")) for part in ("data", "labels"))
    return without_privileged(pd.DataFrame(X).add_prefix("x"), pd.Series(y))


def satimage():
    files = (common_file("satimage", f"sat.{part}.txt") for part in ("trn", "tst"))
    values = np.vstack([np.loadtxt(path) for path in files])
    return without_privileged(
        pd.DataFrame(values[:, :-1]).add_prefix("x"), pd.Series(values[:, -1])
    )


def r_table(name, target):
    table = from_r(name)
    y = table.pop(target)
    return without_privileged(table, y)


def vowel():
    table, y = from_keel("vowel")
    return without_privileged(table.filter(regex=r"^F\d"), y)


def keel_tables(names):
    return {f"t-{name}": partial(keel_table, name) for name in names.split()}


# T-ELM's defaults were developed on these, and on the next.
TABLES = {
    "t-ada": partial(challenge_table, "ada"),
    "t-page-blocks0": partial(keel_table, "page-blocks0"),
    "t-saheart": partial(keel_table, "saheart"),
    "t-satimage": satimage,
    "t-splice": partial(keel_table, "splice"),
    "t-sylva": partial(challenge_table, "sylva"),
    "t-wdbc": partial(keel_table, "wdbc"),
    "t-yeast1": partial(keel_table, "yeast1"),
}


MORE_TABLES = keel_tables("australian bupa contraceptive ionosphere segment spectfheart") | {
    "t-juice": partial(r_table, "ISLR/OJ", "Purchase")
}
# No default was chosen with these in view.
HELD_OUT_TABLES = keel_tables("balance car led7digit mammographic pima wisconsin") | {
    "t-vowel": vowel
}
