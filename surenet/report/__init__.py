"""The HTML page about a result."""

from surenet.report.page import render_page

__all__ = ["render_page"]
