"""Start, watch and reap the processes of a cell. Standard library only: no Ray, no torch."""
