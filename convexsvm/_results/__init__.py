"""What every solve shares: its options, its certificate, its solution and its errors."""
