"""Notes what the machine does while a program runs. This runs in the launcher, never the program.

`noter` keeps the time and the budget. It asks an `observer` for each period, which reads `cgroups`,
`system` and `processes`, and it writes to a `journal`.
"""
