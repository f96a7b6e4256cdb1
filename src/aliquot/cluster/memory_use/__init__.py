"""The one reader of how much GPU memory each fraction and each card really holds.

`scraping` fetches the exporters' pages, `figures` parses them, `comparison` holds the figures against what was
booked, and `measurement` does all three for a cluster. A figure that could not be read is None, never 0.
"""
