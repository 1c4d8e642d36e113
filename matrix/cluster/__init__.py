"""The nodes, and the slots that a run holds on them. The only place with Ray."""
