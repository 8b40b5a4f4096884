"""Statistics, tables, figures and the HTML page, from a table of scores."""
