"""The machine's own G-code: templates, and the sandbox in which they are expanded."""
