"""Compares two versions of a service for each value of a tag, such as each route.

queries/compare_by.py reads the recordings, and takes their calls through these modules in turn:

    calls        holds the calls that one value has on one side
    changes      gives each figure's change and its interval
    doubts       says where so few recordings cannot tell a change from their luck
    parts        finds the zones, queries and upstreams that hold a change
    moved_lines  lets analysis/lines set the two versions' stack samples against each other
    gate         holds each value to --fail-above
"""
