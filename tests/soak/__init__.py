"""Load tests that see the gateway only as a process with a port. They read /proc, so they need Linux.

`python -m tests.soak` mixes traffic with faults; `python -m tests.soak.capacity` fills the gateway up.
Nothing here imports `gateway`: a mistake that both sides shared would go unseen.
"""
