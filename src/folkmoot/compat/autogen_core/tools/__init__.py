"""`autogen_core.tools`: what a model can be offered. A run of a tool is journaled."""

from folkmoot.compat.aliases import missing_names

from ._base import BaseTool, ParametersSchema, Tool, ToolSchema
from ._function_tool import FunctionTool

__all__ = ["BaseTool", "FunctionTool", "ParametersSchema", "Tool", "ToolSchema"]

__getattr__ = missing_names(__name__)
