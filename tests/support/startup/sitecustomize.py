"""Installs the network guard in a Python subprocess of a test, which has this folder on its PYTHONPATH."""

import importlib.util
import os
import sys

spec = importlib.util.spec_from_file_location("_guard", os.path.join(os.path.dirname(__file__), os.pardir, "guard.py"))
guard = importlib.util.module_from_spec(spec)
spec.loader.exec_module(guard)
sys.addaudithook(guard.audit)
