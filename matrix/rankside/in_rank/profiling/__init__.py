"""What a few steps cost, call by call. The probe `profile` drives it."""
