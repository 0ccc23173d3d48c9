"""Decides, durably, what happens when a step of an AI agent fails or is not good enough."""
