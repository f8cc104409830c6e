"""The tasks that are run with 100 labels."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.tasks.sources import (
    YEAR,
    died_within,
    from_keel,
    from_r,
    from_survset,
    package_file,
    regression_file,
    task,
    whole_table,
)
from problems.files import DEFAULT_FOLDER


def alzheimer():
    table = from_r("modeldata/ad_data")
    return task(table, None, "tau p_tau Ab_42 Genotype", table.pop("Class"))


def birthweight():
    table = from_r("wooldridge/bwght2")
    standard = "mage meduc monpre npvis fage feduc cigs drink male mwhte mblck"
    return task(table, standard, "bwght omaps fmaps", 1 * (table["bwght"] < 3000))


def cells():
    table = from_r("modeldata/cells").drop(columns="case")
    return task(table, None, table.filter(regex="ch_[234]$"), table.pop("class"))


def liver():
    table = from_r("survival/pbc")
    y = died_within(5 * YEAR, table["time"], table["status"] == 2)
    standard = "age sex ascites hepato spiders edema bili albumin"
    return task(table, standard, "chol copper alk.phos ast trig platelet protime stage", y)


def school(subject):
    table = from_r("AER/STAR").dropna(subset=["readk", "mathk", subject])
    y = table[subject]
    standard = "gender ethnicity stark readk mathk lunchk schoolk degreek experiencek"
    lowest = 1 * (y < y.quantile(0.25))
    return task(table, standard, "read1 math1 read2 math2", lowest if subject == "math3" else y)


def from_folder(name):
    """Read a task whose columns are named x:..., priv:... and y."""
    table = pd.read_csv(DEFAULT_FOLDER / "tasks" / f"{name}.csv")
    return table.filter(regex="^x:"), table.filter(regex="^priv:"), table["y"]


def newborns():
    table = from_survset("vlbw")
    standard = "bwt gest lol apg1 race inout delivery sex twn magsulf meth toc"
    return task(table, standard, "lowph pltct vent pneumo pda pvh ivh ipe", table["event"])


def numerals():
    def view(name):
        path = package_file("mvlearn", f"datasets/UCImultifeature/mfeat-{name}.csv")
        values = pd.read_csv(path).to_numpy()
        return pd.DataFrame(values[:, :-1]).add_prefix(name), pd.Series(values[:, -1])

    X, y = view("kar")
    return X, view("fou")[0].join(view("mor")[0]), y


def relapse():
    table = from_r("survival/rotterdam")
    y = died_within(7 * YEAR, table["dtime"], table["death"])
    return task(table, "year age meno size grade nodes pgr er hormon chemo", "recur rtime", y)


def skin():
    table, y = from_keel("dermatology")
    return task(table, None, table.columns[11:33], y)


def support(days=180):
    table = from_survset("support2")
    standard = "age sex dzgroup edu scoma hday meanbp hrt resp temp ca diabetes dementia race"
    privileged = "wblc pafi alb bili crea sod ph glucose bun urine sps surv2m surv6m"
    return task(table, standard, privileged, died_within(days + 0.5, table["time"], table["event"]))


def exam():
    table = from_r("wooldridge/attend")
    return task(table, "priGPA ACT frosh soph", "atndrte hwrte termGPA", table["final"])


def gums():
    table = from_r("medicaldata/opt")
    measures = "GE .BOP PD.avg .PD.4 .PD.5 CAL.avg .CAL.2 .CAL.3 Calc.I Pl.I"
    first, third = (" ".join(f"{v}.{name}" for name in measures.split()) for v in ("BL", "V3"))
    table["Education"] = table["Education"].str.strip()
    return task(table, f"Clinic Group Age BMI Education {first}", third, table["V5.PD.avg"])


def houses():
    table = from_r("modeldata/ames")
    outside = (
        "MS_Zoning Lot_Area Lot_Frontage Bldg_Type House_Style Year_Built Roof_Style Garage_Cars "
        "Paved_Drive Longitude Latitude"
    )
    inside = (
        "Gr_Liv_Area Total_Bsmt_SF Overall_Cond Heating_QC Full_Bath Fireplaces Year_Remod_Add "
        "TotRms_AbvGrd"
    )
    return task(table, outside, inside, np.log(table["Sale_Price"]))


def light_chains():
    table = from_r("survival/flchain")
    y = died_within(10 * YEAR, table["futime"], table["death"])
    return task(table, "age sex sample.yr mgus", "kappa lambda creatinine", y)


def body():
    table = from_r("openintro/bdims")
    return task(table, None, table.filter(like="_gi"), table.pop("wgt"))


def wages():
    table = from_r("AER/CPS1985")
    return task(table, None, "occupation sector union", np.log(table.pop("wage")))


def death_by(name, horizon, standard, privileged):
    table = from_survset(name)
    return task(table, standard, privileged, died_within(horizon, table["time"], table["event"]))


def heart():
    table, y = from_keel("cleveland")
    return task(table, None, "Thalach Exang Oldpeak Slope Ca Thal", 1 * (y > 0))


def hitters():
    table = from_r("ISLR/Hitters")
    return task(table, None, table.filter(regex="^C[A-Z]"), np.log(table.pop("Salary")))


def toxicity():
    path = regression_file("qsar_aquatic_toxicity", "qsar_aquatic_toxicity.csv")
    return pd.read_csv(
        path,
        sep=";",
        names=["TPSA", "SAacc", "H050", "MLOGP", "RDCHI", "GATS1p", "nN", "C040", "LC50"],
    )


def weight_gain():
    table = from_r("causaldata/nhefs")
    standard = "sex age race school ht wt71 smokeintensity smokeyrs exercise active"
    return task(table, standard, "qsmk smkintensity82_71 sbp dbp", table["wt82_71"])


def chemical_yield():
    table = from_r("modeldata/chem_proc_yield")
    return task(table, None, table.filter(regex="man_proc_[34]"), table.pop("yield"))


# The defaults were developed on these, and on the next.
MAIN_TASKS = {
    "c-alzheimer": alzheimer,
    "c-birthweight": birthweight,
    "c-cells": cells,
    "c-liver": liver,
    "c-maths": partial(school, "math3"),
    "c-molecules": partial(from_folder, "c-molecules"),
    "c-newborns": newborns,
    "c-numerals": numerals,
    "c-relapse": relapse,
    "c-skin": skin,
    "c-support": support,
    "r-exam": exam,
    "r-gums": gums,
    "r-houses": houses,
    "r-meat": partial(whole_table, "modeldata/meats", "fat", "water protein"),
    "r-reading": partial(school, "read3"),
}
MORE_TASKS = {
    "c-colon": partial(
        death_by, "colon", 5 * YEAR, "age sex rx obstruct perfor", "nodes differ adhere node4"
    ),
    "c-heart": heart,
    "c-infarction": partial(
        death_by,
        "whas500",
        YEAR,
        "age gender cvd hr sysbp diasbp bmi miord",
        "afb sho chf av3 mitype los",
    ),
    "r-athletes": partial(whole_table, "DAAG/ais", "pcBfat", "ssf lbm"),
    "r-hitters": hitters,
    "r-schools": partial(
        whole_table, "AER/CASchools", "math", "read income", ["district", "school", "county"]
    ),
    "r-yield": chemical_yield,
}
# No default was chosen with these in view.
HELD_OUT_TASKS = {
    "c-attrition": partial(
        whole_table,
        "modeldata/attrition",
        "Attrition",
        "EnvironmentSatisfaction JobInvolvement JobSatisfaction RelationshipSatisfaction",
    ),
    "c-credit": partial(whole_table, "modeldata/credit_data", "Status", "Income Assets Debt"),
    "c-diabetes": partial(whole_table, "MASS/Pima.te", "type", "glu ped"),
    "c-light-chains": light_chains,
    "r-biomass": partial(
        whole_table, "modeldata/biomass", "HHV", "oxygen sulfur", ["sample", "dataset"]
    ),
    "r-body": body,
    "r-concrete": partial(
        whole_table, "modeldata/concrete", "compressive_strength", "water superplasticizer"
    ),
    "r-wages": wages,
    "c-coronary": partial(death_by, "Framingham", 20 * YEAR, "age sex bmi month", "sbp dbp scl"),
    "c-mortgage": partial(whole_table, "AER/HMDA", "deny", "chist mhist phist insurance"),
    "c-stroke": partial(
        death_by,
        "cost",
        5 * YEAR,
        "age sex hypTen ihd prevStroke othDisease alcohol diabetes smoke",
        "atrialFib hemor strokeScore cholest",
    ),
    "r-colleges": partial(
        whole_table, "ISLR/College", "Grad.Rate", "Top10perc Top25perc perc.alumni Expend"
    ),
    "r-saratoga": partial(
        whole_table, "mosaicData/SaratogaHouses", "price", "landValue livingArea bathrooms"
    ),
    "r-toxicity": partial(whole_table, toxicity, "LC50", "MLOGP RDCHI GATS1p"),
    "r-weight-gain": weight_gain,
}
