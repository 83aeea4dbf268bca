"""Who or what kept calls waiting, by the launcher's notes of the machine.

    model     the waits that are to be accounted for, and the culprit that is found
    calls     gives the waits of single calls
    credit    shares out the waits among the holders of the periods in which they fell
    cpu       the holders of a CPU: a quota, the hypervisor, and other work
    memory    the same for time in page faults: swapping, and the memory limit
    wording   says what a culprit did, and what to try next
    bursts    says what the machine did far more of during a burst

`explain`, `show` and `frames` each bring their own waits.
"""
