"""The parts behind the adapters for LangGraph, Pydantic AI and the OpenAI Agents SDK."""
