"""From what the user passes to checked arrays, and how their rows are split.

An estimator's ``fit`` starts with `rows.read_rows`, and works on the `Rows` that it returns.

Arguments
    `rows`             the checked training data, and the reading of the arguments of ``fit``
    `features`         tables of any library, and ``X`` as numbers
    `privileged`       ``X_priv``, and the user's transformer for it
    `class_labels`     the labels of classes, and the marks of unlabelled rows
    `labels`           other ``y``, ``groups`` and ``sample_weight``
    `parameters`       constructor parameters, among them the user's estimators
Targets
    `targets`          what ``y`` means: classes or numbers, each with its loss and metrics
Times to an event
    `survival`         the target, with its loss and metrics
    `outcomes`         the columns of ``y``, whose cells `outcome_status` and `outcome_times` read
    `timeline`         curves between the times of the grid, and past the follow-up
    `censoring`        the weights that make up for censored rows
    `survival_coding`  curves as columns to regress, and risks as curves
    `survival_models`  the curves of any library's model
Typed text
    `spelling`         which texts name the same thing, and which mark a missing value
    `numerals`         numbers with separators, units and currencies
    `time_formats`     dates, times of day and durations
Raw tables, which only Synergy takes
    `column_kinds`     chooses a reader for each column
    `encoder`          joins the readers' outputs, and fills gaps
    `columns`          one column, the base of the readers, and the reader of numbers
    `text`, `dates`    the readers of categories, tags and free text, and of times
    `target_encoding`  cross-fitted estimates of the target from categories and words
    `imputation`       multiple imputation of gaps
Splitting and scaling
    `splits`           folds and weighted samples
    `copies`           duplicated rows, which must be held out together
    `held_out`         out-of-fold predictions
    `scaling`          standard, robust and rank scaling
"""
