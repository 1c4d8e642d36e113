"""Says what this interpreter's torch has under a name. Only a live torch knows what it has from C++."""
