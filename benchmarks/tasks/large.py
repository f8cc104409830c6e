"""The tasks that are run with 1,000 labels, or uncut with 10,000."""

from functools import partial

import pandas as pd

from benchmarks.tasks.sources import (
    died_within,
    from_keel,
    from_r,
    from_survset,
    read_keel,
    regression_file,
    task,
    whole_table,
)


def churn():
    table = from_r("modeldata/mlc_churn")
    return task(table, None, table.filter(regex="night|total_intl"), table.pop("churn"))


def crashes():
    table = from_r("DAAG/nassCDS").query("injSeverity <= 4")
    standard = "airbag seatbelt frontal sex ageOFocc yearacc yearVeh occRole"
    return task(table, standard, "dvcat deploy", 1 * (table["injSeverity"] >= 3))


def deliveries():
    table = from_r("modeldata/deliveries")
    return task(table, None, table.filter(like="item"), table.pop("time_to_delivery"))


def grid():
    return pd.read_csv(regression_file("electrical_grid_stability", "Data_for_UCI_named.csv"))


def language():
    table = from_r("mlmRev/bdf")
    standard = "sex Minority repeatgr aritPRET langPRET ses denomina schoolSES classsiz"
    return task(table, standard, "IQ.verb IQ.perf aritPOST", table["langPOST"])


def keel_regression(name):
    return read_keel(regression_file(name, f"{name}.dat"))


def catheter():
    table = from_survset("rhc")
    y = died_within(30.5, table["time"], table["event"])
    tests = "surv2md1 aps1 wblc1 pafi1 alb1 hema1 bili1 crea1 sod1 pot1 paco21 ph1 urin1"
    return task(table.drop(columns=["pid", "event", "time"]), None, tests, y)


def wine():
    return pd.read_csv(regression_file("winequality_white", "winequality-white.csv"), sep=";")


def protein():
    return pd.read_csv(regression_file("casp", "CASP.csv"))


def gamers():
    return pd.read_csv(regression_file("skillcraft1", "SkillCraft1_Dataset.csv"), na_values="?")


def segments():
    table, y = from_keel("segment")
    return task(table, None, table.filter(regex="^(Ex|Value|Sat|Hue)"), y)


def ridership():
    table = from_r("modeldata/Chicago").drop(columns="date")
    return task(table, None, table.loc[:, "temp_min":"weather_storm"], table.pop("ridership"))


def flights():
    table = from_r("openintro/nycflights")
    return task(
        table, "month day dep_delay carrier origin distance hour", "air_time", table["arr_delay"]
    )


def interest():
    table = from_r("openintro/loans_full_schema")
    standard = (
        "emp_length homeownership annual_income verified_income debt_to_income loan_purpose "
        "loan_amount term"
    )
    bureau = (
        "delinq_2y inquiries_last_12m total_credit_limit total_credit_utilized total_debit_limit"
    )
    return task(table, standard, bureau, table["interest_rate"])


# The defaults were developed on these, and on the next.
LARGE_TASKS = {
    "c-churn": churn,
    "c-crashes": crashes,
    "c-spam": partial(whole_table, "openintro/email", "spam", "sent_email re_subj", ["time"]),
    "r-deliveries": deliveries,
    "r-diamonds": partial(whole_table, "ggplot2/diamonds", "price", "x y z depth table"),
    "r-grid": partial(whole_table, grid, "stab", "g3 g4", ["stabf"]),
    "r-hotel": partial(
        whole_table,
        "modeldata/hotel_rates",
        "avg_price_per_room",
        "assigned_room_type booking_changes total_of_special_requests",
        ["arrival_date"],
    ),
    "r-language": language,
    "r-processor": partial(
        whole_table,
        partial(keel_regression, "compactiv"),
        "usr",
        "pgout ppgout pgfree pgscan atch pgin ppgin pflt vflt",
    ),
    "r-robot": partial(
        whole_table, partial(keel_regression, "puma32h"), "thetadd6", "db1 db2 db3 db4 db5"
    ),
}
MORE_LARGE_TASKS = {
    "c-catheter": catheter,
    "c-jobs": partial(whole_table, "modeldata/hpc_data", "class", "iterations"),
    "r-computers": partial(whole_table, "Ecdat/Computers", "price", "ads premium"),
    "r-visits": partial(
        whole_table, "AER/NMES1988", "visits", "nvisits ovisits novisits emergency hospital"
    ),
    "r-wine": partial(
        whole_table,
        wine,
        "quality",
        ["free sulfur dioxide", "total sulfur dioxide", "chlorides", "sulphates"],
    ),
}
# No default was chosen with these in view.
HELD_OUT_LARGE_TASKS = {
    "c-phones": partial(
        whole_table, "modeldata/wa_churn", "churn", "monthly_charges total_charges tenure"
    ),
    "c-remote": partial(
        whole_table, "modeldata/stackoverflow", "Remote", "Salary CareerSatisfaction"
    ),
    "c-segments": segments,
    "r-flights": flights,
    "r-gamers": partial(
        whole_table,
        gamers,
        "LeagueIndex",
        "NumberOfPACs GapBetweenPACs ActionLatency ActionsInPAC",
        ["GameID"],
    ),
    "r-interest": interest,
    "r-protein": partial(whole_table, protein, "RMSD", "F7 F8 F9"),
    "r-ridership": ridership,
}
