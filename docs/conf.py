import sidelearn

project = "sidelearn"
release = sidelearn.__version__
copyright = "the sidelearn developers"

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
default_role = "py:obj"
autodoc_typehints = "none"
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator,ClassifierMixin,RegressorMixin,TransformerMixin",
    "exclude-members": ",".join(
        f"set_{method}_request" for method in ("fit", "partial_fit", "score")
    ),
}
napoleon_use_ivar = True
