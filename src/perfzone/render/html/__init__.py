"""The HTML report.

Python formats every figure and sentence, and describes the page as JSON "blocks" (blocks.py). The
scripts in assets/ only draw those blocks. page.py lists the page's tabs and assembles the file.
"""
