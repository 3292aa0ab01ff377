"""Private code that the engine, the suites and the adapters share. Every process imports it."""
