"""One adapter for each framework. Each has an attach() that may be called more than once."""
