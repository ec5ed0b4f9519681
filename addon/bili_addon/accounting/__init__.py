"""What a call cost, and what it would have cost without bili."""
