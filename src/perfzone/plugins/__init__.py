"""Ways into perfzone from other programs: IPython's magic and pytest's fixture."""
