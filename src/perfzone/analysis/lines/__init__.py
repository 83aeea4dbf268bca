"""Which lines hold the time, going by stack samples.

frames    tells the user's own frames from a library's, and finds where stacks agree
usual     finds the usual native code, object and holder of the samples at one place
shares    divides each call's time among the states that its samples saw
evidence  decides whether a place has more extra time than chance would put there
contrast  finds the lines that hold the gap between slow and typical calls
wording   puts a place, a wait and a line into words
profile   adds up the costliest lines, with no comparison

`allocations` adds up the samples of allocations and collections, which are not of time.
"""
