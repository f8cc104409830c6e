"""Studies of the time to an event. Each gives X, X_priv, and a table of events and times."""

from functools import partial

import pandas as pd

from benchmarks.tasks.sources import from_r, from_survset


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
    standard = "age sex ascites hepato spiders edema bili albumin"
    return study(table, standard, "chol copper alk.phos ast trig platelet protime stage")


def relapse():
    standard = "year age meno size grade nodes pgr er hormon chemo"
    return study(from_r("survival/rotterdam"), standard, "recur rtime", "death", "dtime")


def wilms():
    return study(from_r("survival/nwtco"), "instit stage study age", "histol", "rel", "edrel")


def light_chains():
    table = from_r("survival/flchain")
    return study(table, "age sex sample.yr mgus", "kappa lambda creatinine", "death", "futime")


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
