"""The private parts of the suite `reasoning-gym`."""
