"""AgentCards. This package reads them as people publish them, and writes one that the 0.3 and 1.0 SDKs both accept.

`fields` lists what a card holds. `reading`, `interfaces` and `security` read a card, and `writing` rewrites it.
`endpoint_filter` keeps the agent's own addresses out of the fields that are passed on as they are.
"""
