"""Building blocks on top of the event loop: single flight, deadlines, the memory budget and write batching.

Nothing here knows about HTTP or about agents.
"""
