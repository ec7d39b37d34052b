"""Task routing and prior-art documents."""
