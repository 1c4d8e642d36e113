"""Record what goes into and comes out of each call of torch, so that two sides can be compared."""
