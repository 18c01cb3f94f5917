"""Runs the user's ansible-core for callsheet. Only `adapter` may use its private names."""
