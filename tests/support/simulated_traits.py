"""Hypothesis's choices among the programs of simulated_programs.py, which the fuzzer loads too."""

from hypothesis import strategies as st
from simulated_programs import Traits

seeds = st.integers(0, 2**32)
traits = st.builds(
    Traits,
    threads=st.integers(1, 4),
    tasks=st.booleans(),
    generators=st.booleans(),
    counters=st.booleans(),
    churn=st.booleans(),
    oddities=st.booleans(),
    zones=st.just(("a", "b", "c")),
    deepest=st.sampled_from((2, 5)),
)
