"""The process: its listeners and their routes, its signals, reloading and draining."""
