"""Every word that folkmoot says to a model.

Nothing here is part of a call's input or setup, so any of it can be reworded without stopping a stored run.
"""
