"""The certificate of a cone program, and proofs that it has no answer."""
