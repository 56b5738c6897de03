"""Sphinx's settings."""

project = html_title = "autograd-core"
root_doc = "README"
extensions = ["myst_nb"]

myst_enable_extensions = ["dollarmath"]
myst_dmath_allow_digits = False  # so that prices stay prices
myst_heading_anchors = 4
nb_execution_mode = "off"  # the lessons are stored with their outputs
smartquotes = False

add_module_names = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_theme_options = {
    "light_css_variables": {"color-brand-primary": "#0B5394", "color-brand-content": "#0B5394"}
}
html_static_path = ["static"]
html_css_files = ["manual.css"]
html_copy_source = html_show_copyright = False
