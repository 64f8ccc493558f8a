"""From files and spans to turns."""
