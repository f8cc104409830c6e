import sidelearn

project = "sidelearn"
release = sidelearn.__version__
copyright = "the sidelearn developers"

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
default_role = "py:obj"
autodoc_typehints = "none"
routed = ("fit", "partial_fit", "predict", "predict_proba", "decision_function", "score", "split")
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator,ClassifierMixin,RegressorMixin,TransformerMixin",
    # scikit-learn's own plumbing, whose docstrings link into its manual.
    "exclude-members": "get_metadata_routing,get_params,set_params,set_output,"
    + ",".join(f"set_{method}_request" for method in routed),
}
napoleon_use_ivar = True
