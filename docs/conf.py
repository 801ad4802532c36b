project = "skmixture"
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
exclude_patterns = ["_build"]
autodoc_typehints = "none"
default_role = "literal"
myst_heading_anchors = 3
numpydoc_show_class_members = False
html_theme_options = {"page_width": "1100px"}
