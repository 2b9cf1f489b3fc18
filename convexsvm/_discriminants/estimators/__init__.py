"""`FDA`, `PDA` and `MDA`."""
