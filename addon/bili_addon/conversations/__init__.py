"""Which stored state a request continues, saving states, and the summaries being written for them."""
