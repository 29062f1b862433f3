"""A model server without a model: fixed rules play the agent, the judges and the scorers.

It lets the whole stack run without a GPU. Its figures say nothing of any real model.
"""
