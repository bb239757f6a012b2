"""The agent's side of a call.

`base.Upstream` is the one interface. A transport such as `http` implements it for one endpoint, the workarounds in
`compat` wrap a transport, and `retry` chooses among an agent's routes. `resolver` caches those routes.

No parsed payload is held during a long wait. Parsed JSON can take thirty times its text, and only the text counts
against the memory budget.
"""
