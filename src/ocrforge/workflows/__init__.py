"""One module or package a command. Those that need no torch import none."""
