"""An agent for long jobs: it keeps a plan and files, and hands parts of the work to sub-agents."""

from folkmoot.deep.agent import DeepAgent

__all__ = ["DeepAgent"]
