"""The command's side of `perfzone attach`. The program's is session/attached.py."""
