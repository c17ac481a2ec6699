"""How commands talk with the person at the terminal."""
