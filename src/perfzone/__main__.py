"""`python -m perfzone` is the `perfzone` command."""

from perfzone.cli import main

if __name__ == "__main__":
    main()
