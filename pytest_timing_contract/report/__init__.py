"""One report model, and the text, JSON and HTML views of it."""
