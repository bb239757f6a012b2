"""The transport for JSON-RPC and HTTP+JSON."""
