"""A column in any spelling gives the clean result or an error that names it, whatever its batch."""

import warnings
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sidelearn import ELMRegressor, TableEncoder

SEEDS = range(4)
N_ROWS = 40

# Whatever the dates are, these have one reading.
CLEAR_DAYS = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y%m%d",
    "%d%b%Y",
    "%B %d, %Y",
    "%a %d %b %Y",
    "%Y年%m月%d日",
]
DOUBTFUL_DAYS = ["%d/%m/%Y", "%m/%d/%Y", "%d. %m. %Y", "%d_%m_%Y", "%m-%d-%Y", "%d-%b-%y"]
DOUBTFUL_DAYS += ["%d/%m/%y", "%m/%d/%y", "%y/%m/%d", "%d.%m.%y", "%y-%m-%d"]
# Each with the precision that it keeps.
CLOCKS = {"": "D", " %H:%M": "min", "T%H:%M:%S": "s", " %I:%M:%S %p": "s", "_%H-%M": "min"}
CLOCKS |= {" %H.%M.%S": "s", " %H:%M:%S GMT+0100": "s", " %H:%M CET": "min"}

NUMBERS = ["{:,.0f}", "{:,.1f}", "{:,.2f}", "{:.0f}", "{:.2f}", "{:.3E}"]
SEPARATORS = [",.", ".,", " ,", "'."]  # of the thousands, and of the decimals
UNITS = ["{}", "{} kg", "${}", "{} €", "{}%", "{} mg/dL", "{} m²"]
MARKS = [None, "", "N/A", "#N/A", "?", "NULL"]


def pick(rng, options):
    return list(options)[rng.integers(len(options))]


def random_moments(rng):
    """Return moments of one of the kinds that have misled readers: steady days, or a century."""
    seconds = pd.to_timedelta(rng.integers(86_400, size=N_ROWS), "s")
    first = pd.Timestamp(pick(rng, ["1955", "1996", "2003", "2019"]))
    months = pd.date_range(first, periods=N_ROWS, freq="MS")
    days = [
        first + pd.to_timedelta(rng.choice(1500, N_ROWS, replace=False), "D"),
        months + pd.Timedelta(days=pick(rng, [0, 4, 14])),
        months + pd.offsets.MonthEnd(),
        pd.date_range("1925", "1985", periods=N_ROWS).floor("D"),
    ]
    return pick(rng, days) + seconds


def random_dates(rng, day=None):
    """Return a column of dates as text, and as it is meant."""
    day = day or pick(rng, CLEAR_DAYS + DOUBTFUL_DAYS)
    clock = pick(rng, CLOCKS)
    moments = random_moments(rng).floor(CLOCKS[clock])
    return list(moments.strftime(day + clock)), list(moments)


def random_numbers(rng):
    """Return the same for numbers."""
    low, high = pick(rng, [(0, 1), (1, 90), (100, 9000), (-5000, 5000), (1e5, 3e6)])
    form = pick(rng, NUMBERS)
    plain = [form.format(value) for value in rng.uniform(low, high, N_ROWS)]

    separators = str.maketrans(",.", pick(rng, SEPARATORS))
    unit = pick(rng, UNITS)
    texts = [unit.format(text.translate(separators)) for text in plain]
    return texts, [float(text.replace(",", "")) for text in plain]


def random_categories(rng):
    levels = pick(rng, [["north", "South", "New York"], ["CO", "Co", "Fe"], ["1", "2", "3+"]])
    clean = rng.choice(levels, N_ROWS).tolist()
    return [pick(rng, [text, f" {text} "]) for text in clean], clean


def table(cells):
    return pd.DataFrame({"entered": cells, "other": np.arange(len(cells)) % 7 * 0.5})


def unless_refused(method, cells):
    """Return a method's result, or None if it refuses the column by its name."""
    try:
        return method(table(cells))
    except ValueError as error:
        if "Column 'entered' of X" not in str(error):
            raise
        return None


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("make", [random_dates, random_numbers, random_categories])
def test_any_spelling_gives_the_clean_result_or_names_the_column(make, seed):
    rng = np.random.default_rng(seed)
    n_read = 0
    for _ in range(40):
        texts, clean = make(rng)
        for row in rng.choice(N_ROWS, 3):
            texts[row], clean[row] = pick(rng, MARKS), None

        found = unless_refused(TableEncoder().fit_transform, texts)
        if found is not None:
            n_read += 1
            expected = TableEncoder().fit_transform(table(clean))
            assert_allclose(found, expected, atol=1e-8, err_msg=str(texts))
    assert n_read >= 20


@pytest.mark.parametrize(("day", "seed"), list(product(CLEAR_DAYS, SEEDS)))
def test_dates_with_one_reading_are_never_refused(day, seed):
    texts, clean = random_dates(np.random.default_rng(seed), day)
    found, expected = (TableEncoder().fit_transform(table(cells)) for cells in (texts, clean))
    assert_allclose(found, expected, atol=1e-8)


def assert_rows_do_not_depend_on_their_batch(method, cells, rng):
    """Each cell has one result, in all the batches that are not refused."""
    batches = [[row] for row in range(len(cells))]
    batches += [rng.choice(len(cells), size).tolist() for size in (2, 2, 3, 3, 5, 8)]
    results = {}
    for batch in batches:
        found = unless_refused(lambda X: method(X.assign(other=1.0)), [cells[k] for k in batch])
        for row, result in zip(batch, [] if found is None else found, strict=False):
            assert_allclose(result, results.setdefault(row, result), atol=1e-8, err_msg=str(cells))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("make", [random_dates, random_numbers, random_categories])
def test_a_rows_encoding_does_not_depend_on_its_batch(make, seed):
    rng = np.random.default_rng(seed)
    for _ in range(6):
        training = pick(rng, make(rng))
        later = [*training[:3], *make(rng)[0][:3], *make(rng)[0][:3], None]
        with warnings.catch_warnings(action="ignore"):  # of new categories
            if encoder := unless_refused(TableEncoder().fit, training):
                assert_rows_do_not_depend_on_their_batch(encoder.transform, later, rng)


@pytest.mark.parametrize("seed", SEEDS)
def test_nor_does_the_prediction_of_an_estimator_that_needs_numbers(seed):
    rng = np.random.default_rng(seed)
    later = ["1.250", "1,250", "950", "1,5", "2.5", "1.200.000", "0.4", "40%", 0.4, 40]
    model = ELMRegressor(5, C=1, random_state=0)
    for _ in range(4):
        training = pick(rng, random_numbers(rng))
        if unless_refused(lambda X: model.fit(X, np.arange(N_ROWS)), training):
            assert_rows_do_not_depend_on_their_batch(model.predict, later, rng)


@pytest.mark.parametrize("n_columns", [8, 600])
def test_nor_does_an_imputed_value(n_columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(70, 3)) @ rng.normal(size=(3, n_columns))
    X[rng.random(X.shape) < 0.02] = np.nan
    X[60:65, 0] = np.nan
    encoder = TableEncoder().fit(X[:60])
    alone = [encoder.transform(row[None])[0] for row in X[60:]]
    assert_allclose(encoder.transform(X[60:]), alone, atol=1e-8)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("make", [random_dates, random_numbers])
@pytest.mark.filterwarnings("ignore:Column 'entered' of X")
def test_mistyped_cells_cause_no_other_error(make, seed):
    rng = np.random.default_rng(seed)
    for _ in range(30):
        texts, _ = make(rng)
        for row in rng.choice(N_ROWS, pick(rng, [1, N_ROWS])):
            start = rng.integers(len(texts[row]) + 1)
            slip = pick(rng, ["", *"0129 .,:-+/()'eTZ²٣", "99", "9999", "24:00", "e999"])
            texts[row] = texts[row][:start] + slip + texts[row][start + rng.integers(3) :]

        found = unless_refused(TableEncoder().fit_transform, texts)
        assert found is None or np.isfinite(found).all()
        declared = TableEncoder().fit(table(pd.Categorical(texts)))
        assert "categories" in declared.describe()["entered"]
