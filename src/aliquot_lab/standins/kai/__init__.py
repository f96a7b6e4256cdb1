"""KAI Scheduler, v0.16 to v0.18."""
