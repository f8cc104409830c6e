"""What the estimators are built from, above the reading of their input in `sidelearn._data`.

`base`      the base classes, with the life cycle of a fit and the methods that predict and score
`children`  fitting one estimator inside another, with weights, groups and unlabelled rows
`search`    the choice among a classifier's settings from held-out scores
`report`    results that print as tables
"""
