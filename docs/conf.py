"""Sphinx's settings for the manual."""

from templfit import __version__

project, release = "templfit", __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_click"]
html_theme, html_show_copyright = "furo", False
myst_heading_anchors = 3
autodoc_typehints, autodoc_member_order = "none", "bysource"
