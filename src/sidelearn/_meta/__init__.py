"""The only code that fits an estimator which the user passed.

`fitting.fit_child` is the one way in, and its module says how it works. Around it:

==================  ============================================================================
`metadata`          passes weights, groups and ``X_priv`` in one call of ``fit``
`groups`            makes an estimator's own splits keep groups whole
`searches`          a search whose candidates need more than scikit-learn can hand them
`transformers`      a transformer beside unlabelled rows; the ``priv_transformer``
`semi_supervised`   -1 for no label, as scikit-learn's semi-supervised classifiers expect
`regressors`        a standardised target
`probabilities`     Platt scaling, and a classifier's own threshold
`all_features`      ``X_priv`` as further columns of ``X``
`privileged_cells`  a split whose training rows lack a privileged column
`raw_tables`        the reading and the fit that comparisons and two-stage models share
`inspection`        what an estimator contains, and what it takes
`children`          the names that our estimators import
==================  ============================================================================
"""
