"""One module per command. Each reads files, calls the library, writes files and prints."""
