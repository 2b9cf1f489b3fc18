"""Solvers run in stages under the certificate, and assembled into a solution."""
