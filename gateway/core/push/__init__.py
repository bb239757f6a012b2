"""The push relay. An agent is given a URL of the gateway's in place of the caller's webhook, which is sealed into it.

So the gateway stores nothing, and any replica that has the key can translate a notification and deliver it.
"""
