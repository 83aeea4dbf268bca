"""What every layer uses. `import perfzone` loads this package, so it imports nothing itself."""
