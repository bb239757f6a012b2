"""The gateway's own endpoints: pages, metrics, health and resolutions."""
