"""Cross-validation for unlabelled rows."""

from sidelearn.model_selection._labeled_kfold import LabeledKFold

__all__ = ["LabeledKFold"]
