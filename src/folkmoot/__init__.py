"""Teams of LLM agents."""
