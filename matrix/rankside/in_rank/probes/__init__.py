"""The instruments in a rank that run only where a step asks for them."""
