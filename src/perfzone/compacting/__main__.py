"""`perfzone run` starts this module as the compactor's process."""

from perfzone.compacting.serving import main

if __name__ == "__main__":
    main()
