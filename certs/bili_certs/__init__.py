"""The certificate authority and the trust bundle."""
