"""Grading AgentCards."""
