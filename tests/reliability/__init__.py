"""Promises that hold whatever happens: generated conversations, faults, secrets and stored data."""
