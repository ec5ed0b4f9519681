"""A scripted agent and a scripted provider, with the real launcher, CA and proxy between them."""
