"""The workspace: its paths, its data source, and its integration with DVC and git."""
