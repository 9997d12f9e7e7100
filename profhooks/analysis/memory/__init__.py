"""What fills each allocator."""
