"""Text and HTML forms."""
