"""What people and monitoring ask of the gateway itself: pages, metrics, health and resolutions."""
