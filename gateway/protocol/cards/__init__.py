"""AgentCards: reading them as people publish them, and writing one that both generations of SDK accept."""
