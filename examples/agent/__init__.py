"""An agent gives a wrong answer, and is forked from the tool that misled it. Run it with `make agent`."""
