"""Search, restore and deletion."""
