"""Which changes may cure a no-go. Nothing here runs one."""
