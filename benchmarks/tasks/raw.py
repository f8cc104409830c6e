"""Tables with dates or free text, which a model gets as they are."""

import pandas as pd

from benchmarks.tasks.sources import from_r, task


def trains():
    table = from_r("modeldata/Chicago")
    table["date"] = pd.to_datetime(table["date"])
    return task(table, "date temp percip Cubs_Home Bulls_Home", "", table["ridership"])


def airports():
    table = from_r("nycflights13/weather")
    table["time"] = pd.to_datetime(table["time_hour"], utc=True).dt.tz_convert("America/New_York")
    return task(table, "time origin wind_speed pressure", "", table["temp"])


def artworks():
    table = from_r("modeldata/tate_text")
    return task(table, "title medium artist", "", table["year"])


def meals():
    table = from_r("openintro/fastfood")
    return task(table, "restaurant item", "", table["calories"])


RAW_TASKS = {"r-trains": trains, "r-airports": airports, "r-artworks": artworks, "r-meals": meals}
