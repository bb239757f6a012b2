"""The two bindings: how an operation, its result and its errors travel in HTTP."""
