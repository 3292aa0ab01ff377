"""What is to be run. Every process imports this package, and it starts none."""
