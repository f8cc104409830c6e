"""Studies of the time to an event. Each gives X, X_priv, and a table of events and times.

In the k- studies the event names a cause, or is 0. The e- studies also have a time of entry.
"""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.tasks.sources import from_r, from_survset

LIVER_COLUMNS = (
    "age sex ascites hepato spiders edema bili albumin",
    "chol copper alk.phos ast trig platelet protime stage",
)


def study(table, standard, privileged, event="event", time="time"):
    y = pd.DataFrame({"event": table[event].astype(bool), "time": table[time].astype(float)})
    return table[standard.split()], table[privileged.split()], y


def survset(name, standard, privileged):
    table = from_survset(name)
    for column in table.select_dtypes(exclude="number"):
        if table[column].str.fullmatch(r"[\d.]+|missing").all():
            table[column] = pd.to_numeric(table[column], errors="coerce")
    return study(table, standard, privileged)


def breast():
    table = from_r("survival/gbsg")
    return study(table, "age meno size grade nodes hormon", "pgr er", "status", "rfstime")


def liver():
    table = from_r("survival/pbc").eval("event = status == 2")
    return study(table, *LIVER_COLUMNS)


def relapse():
    standard = "year age meno size grade nodes pgr er hormon chemo"
    return study(from_r("survival/rotterdam"), standard, "recur rtime", "death", "dtime")


def wilms():
    return study(from_r("survival/nwtco"), "instit stage study age", "histol", "rel", "edrel")


def light_chains():
    table = from_r("survival/flchain")
    return study(table, "age sex sample.yr mgus", "kappa lambda creatinine", "death", "futime")


def competing(table, standard, privileged, causes, time="time"):
    """Number the causes, which are masks of the rows, from 1. The first that holds counts."""
    event = np.select(causes, range(1, len(causes) + 1))
    y = pd.DataFrame({"event": event, "time": table[time].astype(float)})
    return table[standard.split()], table[privileged.split()], y


def death_or_transplant():
    table = from_r("survival/pbc")
    return competing(table, *LIVER_COLUMNS, [table["status"] == 2, table["status"] == 1])


def melanoma_or_other_death():
    table = from_r("MASS/Melanoma")
    causes = [table["status"] == 1, table["status"] == 3]
    return competing(table, "sex age year ulcer", "thickness", causes)


def prostate_or_other_death():
    table = from_r("asaur/prostateSurvival").query("survTime > 0")
    causes = [table["status"] == 1, table["status"] == 2]
    return competing(table, "stage ageGroup", "grade", causes, "survTime")


def relapse_or_death():
    table = from_r("survival/rotterdam")
    table["time"] = table["rtime"].where(table["recur"] == 1, table["dtime"])
    causes = [table["recur"] == 1, table["death"] == 1]
    return competing(table, "year age meno size grade nodes hormon chemo", "pgr er", causes)


def late_entry(source, standard, entry, time):
    table = from_r(source).query(f"{entry} < {time}")
    X, X_priv, y = study(table, standard, "", "death", time)
    return X, X_priv, y.assign(entry=table[entry].astype(float))


SURVIVAL_TASKS = {
    "s-breast": breast,
    "s-liver": liver,
    "s-prostate": partial(
        survset, "prostate", "stage rx pf hx age wt sbp dbp sz", "ekg bm hg sg ap"
    ),
    "s-relapse": relapse,
    "s-support": partial(
        survset,
        "support2",
        "age sex dzgroup edu scoma hday meanbp hrt resp temp ca diabetes dementia race",
        "wblc pafi alb bili crea sod ph glucose bun urine sps surv2m surv6m",
    ),
    "s-vessels": partial(
        survset,
        "smarto",
        "sex age diabetes cerebral aaa periph smoking alcohol systbp diastbp bmi packyrs",
        "stenosis albumin chol hdl ldl trig homoc glut creat imt",
    ),
    "s-wilms": wilms,
}
# No default was chosen on these.
HELD_OUT_SURVIVAL_TASKS = {
    "s-colon": partial(survset, "colon", "age sex rx obstruct perfor", "nodes node4 differ adhere"),
    "s-framingham": partial(survset, "Framingham", "age sex bmi sbp dbp", "scl"),
    "s-heart-attack": partial(
        survset, "whas500", "age gender hr sysbp diasbp bmi cvd miord", "afb sho chf av3 mitype"
    ),
    "s-infarction": partial(survset, "TRACE", "age sex diabetes chf", "wmi vf"),
    "s-leukaemia": partial(survset, "LeukSurv", "age sex tpi xcoord ycoord", "wbc"),
    "s-light-chains": light_chains,
    "s-stroke": partial(
        survset,
        "cost",
        "age sex hypTen ihd prevStroke othDisease alcohol diabetes smoke",
        "atrialFib hemor strokeScore cholest",
    ),
}
COMPETING_TASKS = {
    "k-liver": death_or_transplant,
    "k-melanoma": melanoma_or_other_death,
    "k-prostate": prostate_or_other_death,
    "k-relapse": relapse_or_death,
}
LATE_ENTRY_TASKS = {
    "e-myeloma": partial(late_entry, "survival/myeloma", "year", "entry", "futime"),
    "e-residents": partial(late_entry, "KMsurv/channing", "gender", "ageentry", "age"),
}
