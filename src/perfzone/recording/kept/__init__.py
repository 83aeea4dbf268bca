"""The calls that the history keeps: each period's slowest, and a weighted sample of the rest.

bundles      holds them as tables, and merges those
thinning     says which are in the sample
encoding     compresses a bundle
snapshots    turns a bundle into the records that replay reads
samples      moves stack samples into a bundle, and out again
old_calls    adds the calls of some time to a recording's own
"""
