"""The HTML report. Python words it as blocks, which assets/ draws; nothing there is computed."""
