"""What is known of models: windows, prices and traits."""
