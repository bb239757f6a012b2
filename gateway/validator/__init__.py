"""The validator, which grades AgentCards.

`live` uses the network, through the gateway's own fetcher and probe, and puts what it saw into a `Subject`.
Everything else is pure: the `rules` find faults in a subject, and `report` turns them into a grade.
"""
