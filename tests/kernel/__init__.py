"""The fold kernel alone, where a whole proxy would only hide the figures."""
