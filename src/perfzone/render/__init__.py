"""Turns the results of analysis into text, JSON, HTML and files for other tools."""
