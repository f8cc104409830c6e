"""Every constant behind the automatic settings of T-ELM, with its reason."""

# Size

N_HIDDEN = 1000  # as in the ELM
ROWS_FOR_WIDE_LAYER = (500, 10_000)  # get twice the units: the graph needs more units than rows
MAX_ROBUST_COLUMNS = 500  # robust scaling makes sparse rows dense
MAX_UNLABELED = 30_000  # rows that shape the model; more are only predicted

# Class balance

BALANCE_ERRORS = 2.0  # standard errors by which a class's share may differ from its estimate
MAX_BALANCE_TOLERANCE = 0.27  # lets one label a class give 75/25, but no class take every row

# Label shift

# Unequal counts of labels are mostly a random sample, so it takes more to overrule them.
MIN_LOG_BAYES_FACTOR = {"equal": 1.0, "unequal": 3.0}
# Each labelled row enters the others' scores, so the variance of their mean is between once and
# twice that of independent rows.
LEAVE_OUT_INFLATION = 1.5
MAX_ANCHORS = 100  # labelled rows of a class to which distances are taken
MIN_DISTANCE = 0.1  # added to distances in scaled columns, so that equal rows have a finite log

# Graph

N_NEIGHBORS = 10
EDGE_DECAY = 4.0  # the farthest neighbour's edge weighs exp(-EDGE_DECAY)
# A column counts in distances as its standard deviation over its range, to this power. That favours
# shapes and clusters over bell-shaped noise and near-blank pixels, whatever their units.
RANGE_POWER = 3.0
MAX_WEIGHT_SCALE = 40.0  # of units sharpened to the size of a neighbourhood; beyond, they are steps

# Candidates

POWERS = (0.0, 1.0, 3.0)  # of sharpen; 0 is the supervised model
STRENGTHS = (1e3, 1e6)  # of manifold, over the variance of the features
# A candidate's weight is its leave-one-out error to the power -EVIDENCE * labels. Its likelihood
# would have 1/2, but these errors are too noisy for that.
EVIDENCE = 0.25
MIN_WEIGHT = 0.01  # below which a candidate is not worth its computation

# With few labels

ENOUGH_LABELS = 30  # for leave-one-out error to tell candidates apart
MAX_CUT = 0.2  # of the edge weight, above which the classes are not neighbourhoods of the graph
# C, over the variance of the features. The graph leaves so few smooth functions that it bears more.
FEW_LABELS_C = {"graph": 100.0, "no graph": 1.0}

# Guessed labels

# The most weight, over the variance of the features, that guessed labels get. A flexible model
# would fit any guess, right or wrong.
MAX_GUESS_C = {"graph": 15.0, "no graph": 1.0}

MIN_TRUST = 0.01  # so that the search and the class balance still apply
