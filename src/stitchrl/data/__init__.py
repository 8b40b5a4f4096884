"""The one Dataset type, and every way to come by one."""
