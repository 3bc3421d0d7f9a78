"""The web server that shows the searches of a store, live."""

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8765
