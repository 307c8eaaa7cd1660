"""The manual as a site: `make docs`. The pages are plain Markdown, so that they also read well on a code host."""

import logging

logging.basicConfig(level=logging.WARNING)  # or the theme's highlighter sets INFO for every library

project = "mixtab"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]

myst_heading_anchors = 3  # so that page.md#heading works here as it does on a code host

default_role = "literal"  # docstrings put code between single backticks
autodoc_typehints = "none"
autodoc_member_order = "alphabetical"
autodoc_inherit_docstrings = False
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_param = False  # which would repeat the text of parameters that are described together
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = "mixtab"
html_show_copyright = html_show_sourcelink = html_copy_source = False
